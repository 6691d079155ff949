"""Exact gradients, beside SymPy's and beside closed forms at the awkward points."""

import math

import numpy as np
import pytest
import sympy

from talweg.graph import OPERATIONS, apply, evaluator, gradient, leaf
from talweg.objectives.formula import Formula
from talweg.objectives.vocabulary import FUNCTIONS

a, b = sympy.symbols("a b", real=True)

# SymPy's form of each operation or function that it doesn't know by the same name.
FORMS = {
    "add": a + b,
    "subtract": a - b,
    "multiply": a * b,
    "divide": a / b,
    "negative": -a,
    "square": a**2,
    "hypot": sympy.sqrt(a**2 + b**2),
    "log2": sympy.log(a, 2),
    "log10": sympy.log(a, 10),
    "relu": sympy.Max(a, 0),
    "softplus": sympy.log(1 + sympy.exp(a)),
    "sigmoid": 1 / (1 + sympy.exp(-a)),
    "cbrt": sympy.real_root(a, 3),
    **dict.fromkeys(["pow", "power"], a**b),
    **dict.fromkeys(["abs", "fabs", "absolute"], abs(a)),
    **dict.fromkeys(["max", "maximum"], sympy.Max(a, b)),
    **dict.fromkeys(["min", "minimum"], sympy.Min(a, b)),
}
STEPS = {"floor": math.floor, "ceil": math.ceil, "ceiling": math.ceil, "sign": np.sign}
STEPS["sgn"] = np.sign
POINTS = [(0.4, 1.3), (1.7, -0.6), (-0.3, 2.5), (-2.2, 0.5)]


def form_of(name):
    if name in FORMS:
        return FORMS[name]
    return (
        getattr(sympy, name, None)
        or getattr(sympy, "a" + name[2:], None)
        or getattr(sympy, "a" + name[3:])
    )


def check(name, value_and_gradient):
    form = form_of(name)
    form = form if isinstance(form, sympy.Expr) else form(a)
    checked = 0
    for point in POINTS:
        at = dict(zip((a, b), point, strict=True))
        if form.subs(at).is_real:
            expected = [float(each.subs(at)) for each in (form, form.diff(a), form.diff(b))]
            np.testing.assert_allclose(value_and_gradient(*point), expected, rtol=1e-13)
            checked += 1
    assert checked


@pytest.mark.parametrize(
    "op", [op for op, row in OPERATIONS.items() if row.partials and op != "where"]
)
@pytest.mark.parametrize("arrays", [False, True])
def test_every_operation(op, arrays):
    inputs = [leaf("a"), leaf("b")]
    value = apply(op, *inputs[: 1 + ("#1" in OPERATIONS[op].text)])
    check(op, evaluator(inputs, [value, *gradient(value, inputs)], arrays=arrays))


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name not in STEPS])
def test_every_function(name):
    f = Formula(f"f(a, b) = {name}({'a, b' if FUNCTIONS[name].fewest == 2 else 'a'})")
    check(name, lambda *point: [f(point), *f.jac(point)])


@pytest.mark.parametrize("name", STEPS)
def test_a_step_function_is_flat(name):
    f = Formula(f"{name}(x)")
    assert [(f(x), f.jac(x)[0]) for x, _ in POINTS] == [(STEPS[name](x), 0) for x, _ in POINTS]


@pytest.mark.parametrize(
    "text",
    [
        "sin(a*b)**2 / (1 + a**2) - exp(-a/b)",
        "-(a - b)**3 * -2 * (a + 1)**-2",
        "log(1 + (a*b)**2) * tanh(a) * a * a",
        "sqrt(a**2 + b**2)**1.5 + 2**(a*b) + (a**2)**b",
        "a**1 + b**0 - (-a)*(-b)/(-3)",
    ],
)
def test_the_chain_rule(text):
    f, form = Formula(text), sympy.sympify(text, {"a": a, "b": b})
    for point in POINTS:
        at = dict(zip((a, b), point, strict=True))
        expected = [float(form.diff(each).subs(at)) for each in (a, b)]
        np.testing.assert_allclose(f.jac(point), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("source", "point", "slope"),
    [
        ("ackley", (0, 0), (0, 0)),
        ("√(x² + y²)", (0, 0), (0, 0)),
        ("(x² + y²)^(1/4)", (0, 0), (0, 0)),
        ("|x|^(1/3)", 0, 0),
        ("|x|^1.5", 0, 0),
        ("|x|", 0, 0),
        ("max(x, y)", (1, 1), (0.5, 0.5)),
        ("x √x", 0, 0),
        ("√x", 0, math.inf),
        ("x^0", 0, 0),
        ("x^y", (0, 2), (0, 0)),
        ("x^3", -2, 12),
        ("x^(6/2)", -2, 12),
        ("softplus(x)", 0, 0.5),
        ("softplus(x)", 1000, 1),
        ("sigmoid(x)", -1000, 0),
        ("tanh(x)", 1000, 0),
        (sympy.Piecewise((a * sympy.log(a), a > 0), (a, True)), -1, 1),
        (sympy.Piecewise((sympy.sin(a) / a, sympy.Ne(a, 0)), (1, True)), 0, 0),
        (sympy.Piecewise((a**2, a > 0), (-a, True)), 3, 6),
    ],
    ids=str,
)
def test_kinks_edges_and_extremes(source, point, slope):
    np.testing.assert_array_equal(Formula(source).jac(point), slope)
