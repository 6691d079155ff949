"""Shuffled batches of rows, which can be taken up again at any step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.descent.arguments import whole_number


@dataclass(frozen=True, eq=False)
class Minibatches:
    """What `minibatches` returns. Every pass over it gives the same batches."""

    arrays: tuple[Any, ...] = field(repr=False)
    size: int
    epochs: int
    seed: int
    #: Whether the seed was the user's choice. If not, a checkpoint's seed takes its place.
    seeded: bool = field(repr=False)

    @property
    def rows(self) -> int:
        return int(self.arrays[0].shape[0])

    def __len__(self) -> int:
        return self.epochs * -(-self.rows // self.size)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self.starting_at(0)

    def starting_at(self, step: int) -> Iterator[tuple[Any, ...]]:
        """The batches from this one on, at no cost for those before it."""
        first_epoch, skipped = divmod(step, len(self) // self.epochs)
        for epoch in range(first_epoch, self.epochs):
            order = np.random.default_rng([epoch, self.seed]).permutation(self.rows)
            for start in range(skipped * self.size, self.rows, self.size):
                chosen = order[start : start + self.size]
                yield tuple([array[chosen] for array in self.arrays])
            skipped = 0


def minibatches(*arrays: Any, size: int, epochs: int, seed: Any = None) -> Minibatches:
    """Batches for `minimize`: tuples of `size` matching rows of each array, reshuffled each epoch.

    An epoch holds every row once, so its last batch can be smaller. Sparse matrices stay sparse.
    """
    tables = tuple(a.tocsr() if hasattr(a, "tocsr") else np.asarray(a) for a in arrays)
    lengths = [table.shape[0] if table.ndim else 0 for table in tables]
    if len(set(lengths)) != 1 or not lengths[0]:
        raise ValueError(
            f"minibatches needs arrays with the same number of rows, at least 1, got {lengths}"
        )
    size, epochs = whole_number("size", size, 1), whole_number("epochs", epochs, 1)
    drawn = int(np.random.default_rng(seed).integers(2**53))
    return Minibatches(tables, size, epochs, drawn, seed is not None)
