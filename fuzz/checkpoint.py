"""Any file gives a result or a CheckpointError, and a refused file stays as it was.

`python -m fuzz.checkpoint` runs this under atheris. Random bytes seldom pass a zip's checksums, so
an input is a list of edits to a real checkpoint: to its bytes, to a member's, or to one number.
"""

import io
import json
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

CAPS = ["-max_total_time=40", "-timeout=5", "-rss_limit_mb=1024", "-max_len=21"]
NUMBERS = [0, -1, 1, 2, 3, 40, 0.5, 1e-320, 2**52, 10**30, 1e308, np.inf, -np.inf, np.nan]
VALUES = [*NUMBERS, None, True, "", "\n" * 500, [], {}]


def bowl(x, *batch):
    return x @ x


def use(kind, path, steps):
    import talweg as tw

    if kind == 3:
        optimizer = tw.Optimizer([np.ones(2), np.ones(1, np.float32)], tw.NAdam())
        if path.exists():
            optimizer.load(path)
        optimizer.step([np.ones(2), np.ones(1)])
        optimizer.save(path)
        return
    options = [
        {"method": tw.NAdam(tw.schedules.inverse(0.1, 0.1)), "history": True},
        {"method": "nesterov", "bounds": (-1, 5)},
        {"batches": tw.minibatches(np.arange(9), size=2, epochs=9), "jac": lambda x, _: 2 * x},
    ][kind]
    tw.minimize(bowl, [3, 4], maxiter=steps, checkpoint=path, **options)


@cache
def original(kind):
    with tempfile.TemporaryDirectory() as folder:
        use(kind, path := Path(folder, "run.npz"), 12)
        return path.read_bytes()


def spliced(data, place, byte):
    place %= len(data) + 1
    ends = [b"", data[place:], data[place + 1 :], data[place + 1 :]]
    return data[:place] + bytes([byte]) + ends[(place + byte) % 4]


def with_number(name, data, place, byte):
    if name.endswith(".npy"):
        array, stream = np.load(io.BytesIO(data)), io.BytesIO()
        if array.size:
            with np.errstate(over="ignore"):
                array.flat[place % array.size] = NUMBERS[byte % len(NUMBERS)]
        np.save(stream, array)
        return stream.getvalue()
    header = json.loads(data)
    parts = [part for part in (header, *header.values()) if isinstance(part, dict)]
    spots = [(part, key) for part in parts for key in part]
    part, key = spots[place % len(spots)]
    part[key] = VALUES[byte % len(VALUES)]
    return json.dumps(header).encode()


def edited(file, edits):
    """Each edit is (level, member, place, byte). The deepest are made first."""
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for level, member, place, byte in sorted(edits):
        name = list(members)[member % len(members)]
        if level < 2:
            members[name] = with_number(name, members[name], place, byte)
        elif level == 2:
            members[name] = spliced(members[name], place, byte)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    file = stream.getvalue()
    for level, _, place, byte in edits:
        file = spliced(file, place, byte) if level == 3 else file
    return file


def check(data: bytes) -> bool:
    """Return whether the file was accepted."""
    from talweg.descent.saving.archive import CheckpointError

    kind = data[0] % 4 if data else 0
    fives = [data[i : i + 5] for i in range(1, len(data) - 4, 5)]
    file = edited(original(kind), [(a % 4, b, c + 256 * d, e) for a, b, c, d, e in fives])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "run.npz")).write_bytes(file)
        try:
            use(kind, path, 30)
        except CheckpointError as error:
            assert str(error).isprintable()
            assert path.read_bytes() == file
            return False
    return True


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["talweg"]):
        import talweg.descent.minimize
        import talweg.descent.optimizer  # noqa: F401

    for each in range(4):
        original(each)
    atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:]], check)
    atheris.Fuzz()
