"""How every benchmark measures and reports: contenders take turns, and medians are compared."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def race(
    contenders: Mapping[str, Callable[[], object]],
    *,
    rounds: int = 9,
    turn: float = 0.01,
    before: Callable[[str], object] | None = None,
) -> dict[str, float]:
    """Return each contender's median seconds a call, after a call to warm up.

    A turn repeats the call for about `turn` seconds. With `before`, a turn is one call, right after
    an untimed `before(name)`.
    """

    def measure(name: str, calls: int) -> float:
        if before:
            before(name)
        call = contenders[name]
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start) / calls

    calls = {}
    for name in contenders:
        measure(name, 1)
        calls[name] = 1 if before else max(1, int(turn / measure(name, 1)))
    turns = [{name: measure(name, calls[name]) for name in contenders} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in turns) for name in contenders}


def duration(seconds: float) -> str:
    """Write a time with three digits and its unit."""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
