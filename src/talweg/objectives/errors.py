"""The error for a formula that can't be read, or that can be read in two ways."""

_CONTEXT = 20  # characters shown on each side of the place


class FormulaError(ValueError):
    """A mistake in a formula.

    `position` indexes `text`, the formula as it was typed. `problem` is the message without the
    place, for a caller that marks the place itself.
    """

    def __init__(self, problem: str, text: str = "", position: int = 0) -> None:
        super().__init__(problem, text, position)
        self.problem, self.text, self.position = problem, text, position

    def __str__(self) -> str:
        if not self.text.strip():
            return self.problem
        start, end = max(self.position - _CONTEXT, 0), self.position + _CONTEXT
        excerpt = "..." * (start > 0) + self.text[start:end] + "..." * (end < len(self.text))
        place = f"character {self.position + 1}" if self.position < len(self.text) else "the end"
        return f"at {place} of {quoted(excerpt)}, {self.problem}"


def one_line(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def quoted(text: str) -> str:
    return f"'{one_line(text)}'"
