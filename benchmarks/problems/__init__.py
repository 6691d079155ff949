"""Problems for judging the automatic rate, each with an exact gradient and a known minimum.

Every third problem of each family is held out: never tune on those, and report them separately.
"""

from . import learning, mgh
from .problem import Problem

__all__ = ["EXACT", "NOISY", "Problem", "held_out", "tuning"]

EXACT = (
    mgh.sums_of_squares,
    learning.regression,
    learning.classification,
    learning.nonsmooth,
    learning.factorisation,
)
NOISY = (learning.minibatch,)


def tuning(families=EXACT):
    """The two thirds on which the policy's constants are chosen."""
    return [p for family in families for i, p in enumerate(family(), 1) if i % 3]


def held_out(families=EXACT):
    """The third, sixth, ninth and so on of each family."""
    return [p for family in families for p in family()[2::3]]
