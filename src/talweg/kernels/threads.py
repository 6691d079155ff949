"""Threads for large NumPy arrays. Numba's own pools break under fork or under Python threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

from talweg.kernels.machine import THREADS


def in_parts(work: Callable[[int, int], Any], size: int, threads: int = THREADS) -> None:
    """Call `work(start, stop)` on equal parts of range(size). `work` should release the GIL."""
    own, *others = pairwise(size * part // threads for part in range(threads + 1))
    running = [_pool(os.getpid()).submit(work, *part) for part in others]
    try:
        work(*own)
    finally:
        # Even after Ctrl-C, no thread may be left writing through a pointer.
        try:
            errors = [each.exception() for each in running]
        except BaseException:
            wait(running)
            raise
    for error in filter(None, errors):
        raise error


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets a pool of its own."""
    return ThreadPoolExecutor(max(1, THREADS - 1), "talweg")
