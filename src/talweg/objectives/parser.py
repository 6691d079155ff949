"""Parse a formula's text into the graph. Nothing that was typed is ever run as code."""

import functools

import lark

from talweg.graph import Node
from talweg.objectives.builder import Builder
from talweg.objectives.errors import FormulaError, quoted
from talweg.objectives.names import read_variables
from talweg.objectives.tokens import Token, tokens

# A name after an arrow is a method of Builder. Where the parser could end a rule or go on, it goes
# on, so a function without brackets takes the whole run after it: sin 2x is sin(2x).
_GRAMMAR = """
?sum: term | sum PLUS term -> add | sum MINUS term -> subtract
?term: signed | term TIMES signed -> multiply | term OVER signed -> divide | term factor -> beside
?signed: factor | PLUS signed -> sign | MINUS signed -> sign
?factor: plain | applied
?plain: atom | atom POWER signed -> power
?applied: call | call POWER signed -> power | BARE (run | applied) -> bare
?run: plain | run plain -> lengthen
call: CALL OPEN sum (COMMA sum)* CLOSE
?atom: NUMBER -> number | CONSTANT -> constant | NAME -> variable | OPEN sum CLOSE -> group
    | BAR_OPEN sum BAR_CLOSE -> absolute | FRAC OPEN sum CLOSE OPEN sum CLOSE -> fraction
%declare NUMBER CONSTANT NAME CALL BARE FRAC PLUS MINUS TIMES OVER POWER COMMA
%declare OPEN CLOSE BAR_OPEN BAR_CLOSE
"""


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="sum", parser="lalr", lexer="basic")


def parse(text: str) -> tuple[tuple[str, ...], Node]:
    """The names of the variables, and the formula's value in terms of them."""
    variables, body = read_variables(text, tokens(text))
    if not body:
        raise FormulaError("the formula is empty; type one such as (x - 2)^2", text, len(text))
    machine = _parser().parse_interactive("")
    for index, token in enumerate([*body, Token("$END", "", len(text), len(text))]):
        try:
            tree = machine.feed_token(lark.Token(token.kind, "", start_pos=index))
        except lark.UnexpectedToken:
            problem = _unexpected(text, body[index - 1] if index else None, token)
            raise FormulaError(problem, text, token.start) from None
    try:
        return variables, Builder(text, body).transform(tree).node
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


def _unexpected(text: str, before: Token | None, token: Token) -> str:
    """What to say of a token that the grammar doesn't allow after the one before it."""
    this = quoted(text[token.start : token.end])
    if before is None:
        return f"a formula can't begin with {this}; type a number or a variable before it"
    last = quoted(text[before.start : before.end])
    if token.kind == "COMMA" and before.ends_operand:
        return "a comma only separates a function's arguments; type a point for decimals, as in 0.5"
    if before.kind == "BARE":
        return f"{last} needs an argument; type {before.value}(x)"
    if before.kind == "FRAC" or before.ends_operand:
        return r"a fraction needs two parts; type \frac{1}{2} or (1/2)"
    return f"something is missing after {last}; type a number or a variable there"
