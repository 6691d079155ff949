"""Any text gives a rule that can be written back, or a short error on one line."""

import math

from talweg.rules.methods import RULES, SCHEDULES, as_rule, method_text, parse_rate

PIECES = [
    *":=,()-+. 019*_'[]#\n−",
    *(f"{name}:" for name in RULES),
    *(f"{name}({start}" for name in SCHEDULES for start in ("", "1,", "1,2,", "1,2)", "1,2,3)")),
    *["adam", "lr=", "beta1=", "eps=", "momentum=", "amsgrad=", "lookahead=", "steps=", "decay="],
    *["0.1", "0.1,", "10)", "1e999", "1e-320", "9" * 50, "true", "none", "auto", "nan", "**"],
]


def check(text: str) -> None:
    readers = [as_rule, lambda text: as_rule("gd", parse_rate(text))]
    for read in [*readers, lambda text: as_rule(f"nesterov:{text}")]:
        try:
            rule = read(text)
        except (ValueError, TypeError) as error:
            assert str(error).isprintable()
            # Python's own complaints, such as "takes 3 positional arguments", must not get out.
            assert not any(words in str(error) for words in (" positional ", " operand ", " ast."))
            continue
        assert as_rule(method_text(rule)) == rule
        if callable(rule.lr):
            assert not math.isnan(rule.lr(0))
