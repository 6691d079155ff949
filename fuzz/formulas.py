"""Any text gives a formula that works, or an error that points into the text."""

import pickle

import talweg.objectives.parser  # noqa: F401 - loaded now, so that atheris instruments it
from talweg.objectives.formula import Formula, FormulaError

PIECES = [
    *"xyeE θπ 0129.,+-*/^()[]{}|=_²⁻ˣ₁½√−·\\$\u200b\xa0",
    *["x", "(", ")", "**", "1e308", "1e-3", "x1", "x[0]", "f(x)=", "pi", "rate", "beale", "np."],
    *["sin", "sin(", "sin^2", "log", "log(", "log2", "max(", "sqrt", "floor(", "sigmoid(", "pow("],
    *[r"\frac{", "}{", r"\left", r"\right", r"\cdot", r"\mathrm{"],
]


def check(text: str) -> None:
    try:
        f = Formula(text)
    except FormulaError as error:
        assert error.text == text
        assert 0 <= error.position <= len(text)
        assert str(error).isprintable()
        assert len(str(error)) < 400
        return
    for value in (0.0, -1.5, 1e300):
        point = [value] * len(f.variables)
        assert isinstance(f(point), float)
        assert f.jac(point).shape == (len(point),)
        assert f.on_grid(*point).shape == ()
    assert f.latex()
    assert pickle.loads(pickle.dumps(f)) == f
