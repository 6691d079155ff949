"""Formulas as people type and paste them."""

import copy
import dataclasses
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import talweg as tw
from fuzz import formulas as fuzz
from talweg.objectives.formula import LONGEST_FORMULA, Formula, FormulaError, as_formula, is_formula
from talweg.objectives.tokens import DEEPEST_NESTING

X, Y = 0.7, 1.9
sin, cos, log, exp, sqrt, pi = math.sin, math.cos, math.log, math.exp, math.sqrt, math.pi

# The value at x = X and y = Y, and the ways to type it.
MEANINGS = [
    ((X - 2) ** 2, ["f(x) = (x – 2)²", "y = (x-2)^2", "=(x-2)^2", "(x-2)**2", "f(x) := (x-2)^2"]),
    ((X - 2) ** 2, ["(x\xa0−\u202f2)^2", "[x-2]^2", "{x-2}^{2}", "（ｘ－２）＾２", "(x-2).^2"]),
    (
        (X - 2) ** 2,
        ["\ufeff(x-2)^2\r\n", "(𝑥\u200b − 2)²", r"$\left(x-2\right)^{2}$", "pow(x-2,2)"],
    ),
    (2 * X, ["2x", "2 x", "2.x", "2·x", "2×x", "2(x)", "(2)(x)", r"2\cdot x", "+2x", "--2x"]),
    (2 * (X - 2), ["2(x-2)", "2[x-2]", "2 (x-2)"]),
    (X * X - 1, ["(x-1)(x+1)", "x(x+1)-x-1"]),
    (X * Y, ["x y", "x⋅y", "x\u2062y", "x.*y", "y x"]),
    (X**2 * Y, ["x^2y", "x²y", "x^2 y", "x^{2}y"]),
    (X**2 + Y**2, ["x1^2 + x2^2", "x₁² + x₂²", "x_1^2+x_{2}^2", "x[0]**2 + x[1]**2"]),
    (4 * X * Y, ["4x1x2", "4x₁x₂", "4αβ"]),
    (-(X**2), ["-x^2", "−x²", "-x**2"]),
    (512 * X, ["2^3^2*x", "x*2**3**2"]),
    (0.001 * X, ["1e-3x", "1E−3 x", ".001x", "10⁻³x", "10^-3 x", "1×10^(-3)x"]),
    (X / 2, ["x/2", "x÷2", "½x", "(1/2)x", "1/2*x", r"\frac{1}{2}x", r"\dfrac{x}{2}"]),
    (X / 2 / Y, ["x/2/y", "x/(2y)"]),
    (X**-2, ["x^-2", "x⁻²", "x^(-2)", "1/x^2"]),
    (sin(X), ["SIN(x)", "sin x", "Sin[x]", "sin (x)", r"\sin{x}", "math.sin(x)", "sin\u2061x"]),
    (sin(X) ** 2, ["sin^2(x)", "sin²x", "sin(x)^2", "sin^2 x", r"\sin^{2}\left(x\right)"]),
    (sin(X**2), ["sin x^2", "sin x²"]),
    (sin(2 * pi * X), ["sin 2πx", "sin(2 pi x)", "np.sin(2*np.pi*x)", r"\sin(2\pi x)"]),
    (sin(X) * cos(Y), ["sin x cos y", "sin(x)cos(y)", "sin x * cos y"]),
    (sin(X) / cos(X), ["sin x/cos x", "tan x", r"\frac{\sin x}{\cos x}", "1/cot(x)"]),
    (sin(X) + Y, ["sin x + y"]),
    (log(X), ["ln(x)", "log(x)", "ln x", "log(x, e)", "log_e(x)", r"\operatorname{ln}(x)"]),
    (math.log2(X), ["log2(x)", "log(x, 2)", "log(x,2)", "log₂x", r"\log_2 x"]),
    (math.log10(X), ["log10(x)", r"\log_{10}(x)", "np.log10(x)"]),
    (sqrt(X), ["√x", "√(x)", "sqrt(x)", r"\sqrt{x}", "x^(1/2)", "x^0.5"]),
    (sqrt(2) * X + sqrt(Y) / 2, ["√2*x + √y/2"]),
    (-(X ** (1 / 3)), ["∛(-x)", "cbrt(-x)", "-x^(1/3)"]),
    (abs(X - 2), ["|x-2|", "abs(x-2)", "∣x−2∣", r"\left|x-2\right|", "||x|-2|", "|-|x|+2|"]),
    (2 * X * Y, ["2|x||y|", "|x|y|2|", "|2x| |-y|"]),
    (pi * X, ["π x", "πx", "PI*x", "math.pi*x", "Math.PI x"]),
    (exp(X), ["e^x", "np.exp(x)", "eˣ", "ℯ^x", r"\mathrm{e}^{x}", "math.e**x", "sympy.E**x"]),
    (exp(-(X**2)), ["e^-x^2", "e^(-x²)", "exp(-x^2)"]),
    (2 * math.e - X, ["2e-x", "2e - x"]),
    (0.5, ["min(x, y, 0.5)", "max(-x,0.5,-y)", "np.minimum(x y, .5)"]),
    (pi * (X - 2) ** 2, ["=PI()*($A$1-2)^2", "=PI()*POWER(A$2-2,2)", "=-PI()*-((B2-2)^2)"]),
    (X**3 / 2 + exp(-X) / X, ["x^3/2 + e^-x/x", r"\frac{x^1}{2}x^2 + e^(-x)/x"]),
    (X + Y, ["x_2 + y_2", "x₂ + y₂", "x2 + x10", "x1 + x2", "f(x2, y2) = x2 + y2", "x\n+ y"]),
    (max(0, 1 - X), ["max(0,1-x)", "relu(1 - x)"]),
]


@pytest.mark.parametrize(("text", "value"), [(t, v) for v, texts in MEANINGS for t in texts])
def test_a_formula_means_what_a_reader_would_take_it_for(text, value):
    f = Formula(text)
    assert f([X, Y][: len(f.variables)]) == pytest.approx(value, rel=1e-14)
    assert f.text == f.name == text


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("beta + gamma + lambda + N + S + θ", ("beta", "gamma", "lambda", "N", "S", "θ")),
        ("x10 + x2 + x1", ("x1", "x2", "x10")),
        ("x_1 + x[1] + x₁ + x_{1} + x1", ("x1",)),
        ("(cost - 3)^2 + rate^2 + w_out + plate", ("cost", "plate", "rate", "w_out")),
        ("Δx^2 + x", ("x", "Δx")),
        ("(E - 2)^2 + I", ("E", "I")),
        ("beta(beta - 1)", ("beta",)),
        ("real + float + math + xp_1 + z + z_2", ("float", "math", "real", "xp1", "z", "z2")),
        ("f(w, b) = w + 2b", ("w", "b")),
        ("f(x, y) = y^2", ("x", "y")),
        ("f(x) = x[1] + x[0]", ("x0", "x1")),
        ("f(x, X, xy) = x + X + xy", ("x", "X", "xy")),
    ],
)
def test_variables_and_their_order(text, variables):
    f = Formula(text)
    assert f.variables == variables == tuple(node.value for node in f.inputs)
    assert np.isfinite(f.jac(np.ones(len(variables)))).all()


# ▸ marks the place that the message must point at.
REFUSALS = [
    ("x + y + ▸xy", "type x*y"),
    ("(▸xy - 1)^2", "type x*y"),
    ("x^2 + ▸axy", "type a*x*y"),
    ("▸ax^2 + bx + c", "type a*x"),
    ("(▸mx + b - 3)^2", "type m*x"),
    ("▸ax1 + bx2", "type a*x1"),
    ("▸x2 + y2", "x^2 or x_2"),
    ("▸𝑥2 + 𝑦2", "x^2 or x_2"),
    ("3▸x2 + 2x + 1", "x^2 or x_2"),
    ("3▸x10^-3 y", "times sign"),
    ("2x^1▸/2", "'2x^(1/2)'"),
    ("x^-1▸/3", "'x^(-1/3)'"),
    ("-e^-x²▸/2", "'-e^(-x²/2)'"),
    ("x + 1\n▸y", "the one above"),
    ("x² + y²   ▸(3.1)", "equation's number"),
    ("=EXP(▸-A1^2)", "-(a^b)"),
    ("=▸A1^3^2", "a^(b^c)"),
    ("=▸LOG(A1)", "LOG10"),
    ("▸max -x^2", "only the expression"),
    ("▸xe^x", "type x*e"),
    ("x + ▸X", "type x for both"),
    ("theta + ▸θ", "type theta for both"),
    ("x + ▸х", "type x for both"),
    ("0▸,5x", "0.5"),
    ("log(x + 0▸,5)", "a point for decimals"),
    ("1/2▸x", "'(1/2)*x' or '1/(2*x)'"),
    ("x²/2▸(x+1)", "'(x²/2)*(x+1)' or 'x²/(2*(x+1))'"),
    ("e^2▸x", "e^(2*x)"),
    ("sin x▸/2", "'sin(x)/2' or 'sin(x/2)'"),
    ("sin x ▸y", "'sin(x)*y' or 'sin(x*y)'"),
    ("√2▸x", "√(2*x)"),
    ("▸sin^-1(x)", "asin(x)"),
    ("▸sinx", "sin(x)"),
    ("▸sin2x", "without brackets"),
    ("▸log2x", "log2(x) or log(2*x)"),
    ("▸xsin(x)", "x*sin("),
    ("x² + ▸foo(x)", "no function foo"),
    ("▸sqr(x)", "sqrt("),
    ("▸log1p(x)", "no function log1p"),
    ("▸np.linalg.norm(x)", "isn't known"),
    (r"▸\hat{x}", "isn't known"),
    (r"▸\sqrt[3]{x}", "x^(1/3)"),
    (r"\frac▸12", r"\frac{1}{2}"),
    ("▸x(1)^2 + x(2)^2", "x1 or x*1"),
    ("▸x[-1]", "x[0]"),
    ("▸x[i+1]", "x[0]"),
    ("▸E^x", "type e"),
    ("x ▸2", "* or ^"),
    ("2▸½x", "* or ^"),
    ("e⁻ˣ▸²", "* or ^"),
    ("1 ▸000x", "* or ^"),
    ("x▸\xad2", r"'\xad'"),
    ("sin(30▸°) + x", "radians"),
    ("x ▸> 0", "bounds"),
    ("x^2 ▸= 1", "(a - b)^2"),
    ("y = x + ▸y", "both sides"),
    ("f(x) = ▸a x", "list it"),
    ("▸minimize x^2", "remove a word"),
    ("▸(x - 2", "add a ')'"),
    ("▸(x - 2]", "add a ')'"),
    ("x - 2▸)", "closes nothing"),
    ("|x - 2|y|▸|", "abs("),
    ("x² +▸", "missing after '+'"),
    ("▸*x", "can't begin"),
    ("x + sin▸", "sin(x)"),
    ("▸sin(x, y)", "sin(x)"),
    ("▸max(x)", "max(x, y)"),
    ("▸log(x, 1)", "base"),
    ("x▸/(1 - 1)", "divides by zero"),
    ("x + ▸9^9^9", "'9^9^9' isn't finite"),
    ("▸1e999x", "isn't finite"),
    ("▸1e-999x", "too small"),
    ("x + ▸sqrt(-1)", "isn't a real number"),
    ("x + ▸nan", "finite"),
    ("▸2 + 2", "no variable"),
    ("▸", "empty"),
    ("f(x) =▸", "empty"),
    ("▸rosenbrok", "did you mean rosenbrock?"),
    ("▸six hump camle", "did you mean six-hump-camel?"),
    ("▸styblinski-tang", "sphere, rosenbrock"),
    ("2*▸rosenbrock", "stand alone"),
    ("▸himmelblau(x, y)", "stand alone"),
    ("▸import os", "Python code"),
    ("lambda x▸: x**2", "only the expression"),
    ("▸__import__('os').getcwd()", "no meaning"),
    ("x▸\x1b[2J", r"'\x1b'"),
    ("▸" + "a" * 41, "40 characters"),
    ("(" * 100 + "▸" + "(" * 9_000 + "x" + ")" * 9_100, "100 deep"),
    ("(" * 10_000 + "x" + ")" * 9_999 + "▸)", "20,000 characters"),
]


@pytest.mark.parametrize(("marked", "advice"), REFUSALS, ids=[ascii(m[:30]) for m, _ in REFUSALS])
def test_a_refusal_points_at_the_place_and_says_what_to_type(marked, advice):
    text = marked.replace("▸", "")
    with pytest.raises(FormulaError) as refusal:
        Formula(text)
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.text, error.position) == (text, marked.index("▸"))
    assert advice in str(error)
    assert str(error).isprintable()
    assert len(str(error)) < 300


def test_a_message_names_the_place():
    with pytest.raises(ValueError, match=r"^at character 4 of '1/2x', this can be read in two"):
        tw.Formula("1/2x")


def test_simple_powers_and_exponentials_get_their_own_operations():
    assert [Formula(text).value.args[1].value for text in ("x^-2", "x^(1/2)")] == [-2, 0.5]
    assert Formula("e^x") == Formula("exp(x)")


def test_two_hundred_variables():
    from scipy.optimize import rosen, rosen_der

    f = Formula(
        " + ".join(f"100*(x[{i + 1}] - x[{i}]**2)**2 + (1 - x[{i}])**2" for i in range(199))
    )
    x = np.random.default_rng(0).uniform(-2, 2, 200)
    assert f(x) == pytest.approx(rosen(x), rel=1e-13)
    np.testing.assert_allclose(f.jac(x), rosen_der(x), rtol=1e-12)
    assert f.on_grid(*x) == f(x)


@pytest.mark.parametrize(
    ("text", "value", "slope"),
    [
        ("x" + "+x" * (LONGEST_FORMULA // 2 - 1), LONGEST_FORMULA // 2, LONGEST_FORMULA // 2),
        ("-" * 3000 + "x", 1, 1),
        ("x" + "^x" * 1500, 1, 1),
        ("(1+" * DEEPEST_NESTING + "x" + ")" * DEEPEST_NESTING, DEEPEST_NESTING + 1, 1),
    ],
    ids=["sum", "signs", "powers", "brackets"],
)
def test_the_longest_and_deepest_formulas_work_and_pickle(text, value, slope):
    f = pickle.loads(pickle.dumps(Formula(text)))
    assert (f(1), f.jac(1)[0]) == (value, slope)


def test_a_formula_is_an_immutable_value():
    f = as_formula("beale")
    f([1, 1])
    with pytest.raises(dataclasses.FrozenInstanceError):
        f.text = "x"
    twin = copy.deepcopy(f)
    assert (twin, hash(twin), twin.start, twin.name) == (f, hash(f), f.start, "beale")
    assert as_formula(f) is f
    assert Formula(f) == f != Formula("x + y")


def test_a_pickle_loads_in_a_fresh_process_without_the_parser():
    script = (
        "import pickle, sys; f = pickle.load(sys.stdin.buffer);"
        "print(f.jac([1, 2]), {'lark', 'sympy'} & set(sys.modules))"
    )
    data = pickle.dumps(Formula("x^2 y"))
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert done.stdout.decode().strip() == "[4. 1.] set()"


def test_outside_its_domain_a_formula_gives_nan_or_infinity():
    assert math.isnan(Formula("sqrt(x)")(-1))
    assert math.isnan(Formula("x^(1/3)")(-1))
    assert Formula("1/x")(0) == Formula("e^x")(1000) == Formula("x^2")(1e200) == math.inf
    np.testing.assert_array_equal(Formula("ln x").on_grid([-1, 0, 1]), [np.nan, -np.inf, 0])


def test_a_grid_broadcasts_and_is_never_the_callers_array():
    x, y = np.arange(3), np.arange(2)[:, None]
    np.testing.assert_array_equal(Formula("x^-1 + y").on_grid(x + 1, y), 1 / (x + 1) + y)
    assert Formula("f(x, y) = x").on_grid(x, y).shape == (2, 3)
    assert not np.shares_memory(Formula("x").on_grid(floats := np.ones(3)), floats)


def test_a_point_needs_a_number_for_each_variable():
    with pytest.raises(ValueError, match="one number for each of x, y, got 3"):
        Formula("x y")([1, 2, 3])
    with pytest.raises(ValueError, match="one array for each of x, y, got 1"):
        Formula("x y").on_grid([1, 2])


def test_only_text_and_sympy_are_formulas():
    assert all(map(is_formula, ["x", "nonsense(", Formula("x"), sympy.Symbol("x")]))
    assert not any(map(is_formula, [abs, 3, None, b"x"]))
    with pytest.raises(TypeError, match="got builtin_function"):
        as_formula(abs)


def test_latex():
    assert Formula("theta1^2/2 + √y").latex() == r"\frac{\theta_{1}^{2}}{2} + \sqrt{y}"


x, y = sympy.symbols("x y")


@pytest.mark.parametrize(
    "expression",
    [
        (x - 2) ** 2 / (3 * y) + sympy.pi * sympy.E**x - sympy.Rational(1, 3) / x,
        sympy.sqrt(x + y**2) * sympy.Abs(x - y) + sympy.Max(x, y, 1) + sympy.log(x, 2),
        sympy.sec(x) + sympy.acot(y) + sympy.ceiling(x) + x**y + 1 / (x * y),
        sympy.Piecewise((x**2, (x > 0) & (y < 1)), (x * y, x <= y), (0, True)),
    ],
    ids=str,
)
def test_a_sympy_expression_keeps_its_value(expression):
    f = as_formula(expression)
    assert f([X, Y]) == pytest.approx(float(expression.subs({x: X, y: Y})), rel=1e-14)
    assert pickle.loads(pickle.dumps(f)) == f


def test_sympy_symbols_keep_their_names_whatever_they_are():
    names = ("a b", "e", "print(1)", "x", "X", "x2", "x10", "xy")
    f = as_formula(sum(i * sympy.Symbol(name) for i, name in enumerate(names, 1)))
    assert dict(zip(f.variables, f.jac(np.zeros(8)), strict=True)) == dict(
        zip(names, range(1, 9), strict=True)
    )
    assert as_formula(sympy.Lambda((y, x), x - y))([1, 3]) == 2
    assert as_formula(sympy.IndexedBase("w")[0] ** 2).variables == ("w[0]",)


@pytest.mark.parametrize(
    "expression",
    [sympy.gamma(x), sympy.Function("sin")(x), sympy.I * x, x + sympy.oo, x > 1, sympy.Integer(2)],
    ids=str,
)
def test_sympy_that_has_no_real_value_or_gradient_is_refused(expression):
    with pytest.raises(FormulaError):
        as_formula(expression)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(fuzz.PIECES) | st.characters(), max_size=12).map("".join))
def test_any_text_gives_a_formula_or_a_clear_error(text):
    fuzz.check(text)


def _combine(parts):
    signs = st.sampled_from([" + ", " - ", "*", "/", "**", "*-"])
    joined = st.tuples(parts, signs, parts).map("".join)
    return joined | st.builds(
        str.format, st.sampled_from(["({})", "-{}", "sin({})", "abs({})"]), parts
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.recursive(st.sampled_from(["x", "y", "1.5", "2.0"]), _combine, max_leaves=8))
def test_precedence_is_pythons_and_latex_reads_back(body):
    try:
        value = float(eval(body, {"x": X, "y": Y, "sin": sin, "abs": math.fabs}))
    except (ArithmeticError, TypeError):
        reject()
    f = Formula(f"f(x, y) = {body}")
    assert f([X, Y]) == pytest.approx(value, rel=1e-9, abs=1e-12)
    assert Formula(f"f(x, y) = {f.latex()}")([X, Y]) == pytest.approx(value, rel=1e-9, abs=1e-12)
