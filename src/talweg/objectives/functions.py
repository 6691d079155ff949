"""The built-in test functions, each with its usual domain, a start, and its lowest points."""

import re
import unicodedata
from typing import NamedTuple

Point = tuple[float, ...]
Box = tuple[tuple[float, float], ...]


class BuiltIn(NamedTuple):
    text: str
    domain: Box
    start: Point
    minima: tuple[Point, ...]


def _square(reach: float) -> Box:
    return ((-reach, reach),) * 2


BUILT_INS = {
    "sphere": BuiltIn("x^2 + y^2", _square(5.12), (4.0, 3.0), ((0.0, 0.0),)),
    "rosenbrock": BuiltIn(
        "(1 - x)^2 + 100(y - x^2)^2", ((-2.0, 2.0), (-1.0, 3.0)), (-1.2, 1.0), ((1.0, 1.0),)
    ),
    "beale": BuiltIn(
        "(1.5 - x + x y)^2 + (2.25 - x + x y^2)^2 + (2.625 - x + x y^3)^2",
        _square(4.5),
        (1.0, 1.0),
        ((3.0, 0.5),),
    ),
    "himmelblau": BuiltIn(
        "(x^2 + y - 11)^2 + (x + y^2 - 7)^2",
        _square(5.0),
        (0.0, 0.0),
        (
            (3.0, 2.0),
            (-2.805118086952745, 3.131312518250573),
            (-3.779310253377747, -3.283185991286169),
            (3.584428340330492, -1.848126526964404),
        ),
    ),
    "booth": BuiltIn("(x + 2y - 7)^2 + (2x + y - 5)^2", _square(10.0), (-8.0, -2.0), ((1.0, 3.0),)),
    "matyas": BuiltIn("0.26(x^2 + y^2) - 0.48 x y", _square(10.0), (-4.0, 9.0), ((0.0, 0.0),)),
    "rastrigin": BuiltIn(
        "20 + x^2 - 10 cos(2 pi x) + y^2 - 10 cos(2 pi y)",
        _square(5.12),
        (-2.3, 3.4),
        ((0.0, 0.0),),
    ),
    "ackley": BuiltIn(
        "20 - 20 exp(-0.2 sqrt((x^2 + y^2)/2)) + e - exp((cos(2 pi x) + cos(2 pi y))/2)",
        _square(5.0),
        (-2.3, 3.4),
        ((0.0, 0.0),),
    ),
    "goldstein-price": BuiltIn(
        "(1 + (x + y + 1)^2 (19 - 14x + 3x^2 - 14y + 6 x y + 3y^2))"
        " (30 + (2x - 3y)^2 (18 - 32x + 12x^2 + 48y - 36 x y + 27y^2))",
        _square(2.0),
        (-1.0, -1.5),
        ((0.0, -1.0),),
    ),
    "six-hump-camel": BuiltIn(
        "(4 - 2.1x^2 + x^4/3) x^2 + x y + (4y^2 - 4) y^2",
        ((-3.0, 3.0), (-2.0, 2.0)),
        (-0.8, 1.5),
        ((0.08984201310031806, -0.7126564030207396), (-0.08984201310031806, 0.7126564030207396)),
    ),
    # The start lies just off the ridge, to show how long each method lingers at the saddle point.
    "saddle": BuiltIn("x^2 - y^2", _square(2.0), (-1.5, 0.001), ()),
    "plateau": BuiltIn("1 - exp(-(x^2 + y^2))", _square(3.0), (-2.0, 1.5), ((0.0, 0.0),)),
}


def bare_name(text: str) -> str:
    """A name without case, spacing or punctuation: "Himmelblau's function" is "himmelblau"."""
    words = unicodedata.normalize("NFKC", text).casefold().strip()
    return re.sub(r"(?<=\w)(?:[\s_‐-―−-]+(?=\w))", "", re.sub(r"(['’]s)?( function)?$", "", words))


#: Each built-in's name, by the bare forms that people call it.
NAMES = {bare_name(name): name for name in BUILT_INS} | {"camel": "six-hump-camel"}
