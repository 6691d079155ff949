"""Hand a run's batches to its objective, one a step."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from talweg.descent.minibatches import Minibatches
from talweg.objectives.callables import Objective

_END = object()


class Feed:
    """Reads the batches only when a step needs them, and from any step on."""

    def __init__(self, batches: Iterable[Any], objective: Objective) -> None:
        if not isinstance(batches, Iterable) and not hasattr(batches, "__getitem__"):
            raise TypeError(
                f"batches must be an iterable of tuples, such as tw.minibatches(X, y, size=32, "
                f"epochs=10), got {batches!r:.60}"
            )
        self.batches, self._objective, self._args = batches, objective, objective.args
        self._rest: Iterator[Any] | None = None
        self._loaded = -1
        #: `next`, which runs a user's code.
        self.pull: Callable[..., Any] = next
        self.length: int | None = None
        with contextlib.suppress(TypeError):  # A DataLoader has __len__ even when it can't tell.
            self.length = len(batches)  # type: ignore[arg-type]

    def load(self, index: int) -> bool:
        """Make this batch the objective's, if there is one. Indices come in order."""
        if index == self._loaded:
            return True
        if self._rest is None and isinstance(self.batches, Minibatches):
            self._rest = self.batches.starting_at(index)
        elif self._rest is None:
            self._rest = itertools.islice(self.batches, index, None)
        if (batch := self.pull(self._rest, _END)) is _END:
            return False
        # A DataLoader's batches are lists.
        self._objective.args = (
            *self._args,
            *(batch if isinstance(batch, tuple | list) else [batch]),
        )
        self._loaded = index
        return True

    @property
    def seed(self) -> int:
        return self.batches.seed if isinstance(self.batches, Minibatches) else -1

    def adopt(self, seed: int) -> bool:
        """Shuffle as an earlier run did, unless the user chose another seed."""
        if isinstance(self.batches, Minibatches) and not self.batches.seeded and seed >= 0:
            self.batches = dataclasses.replace(self.batches, seed=seed)
        return self.seed == seed

    def __str__(self) -> str:
        if isinstance(self.batches, Minibatches):
            return f"{self.batches.size} of {self.batches.rows} rows"
        return "an iterable"
