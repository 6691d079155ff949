"""The checkpoint file: a zip of a JSON header and NumPy arrays. See docs/checkpoints.md."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from talweg.descent.bounds import Bounds
from talweg.descent.files import PathLike, replacing
from talweg.graph import Node, walk
from talweg.rules.methods import RULES, method_text
from talweg.rules.rule import Rule
from talweg.rules.trace import trace

FORMAT, VERSION = "talweg checkpoint", 1
_HEADER = "header.json"


class CheckpointError(ValueError):
    """A file that can't be continued from. It has been left as it was."""

    def __init__(self, path: PathLike, problem: str = "is cut off, damaged or no checkpoint"):
        super().__init__(path, problem)

    def __str__(self) -> str:
        path, problem = self.args
        way = "continue as it was saved, or " if problem.startswith("was saved") else ""
        return f"{path} {problem}; it is unchanged, so {way}choose another path"


class Archive(NamedTuple):
    identity: Mapping[str, str]  # what must be the same in whatever continues from it
    counters: Mapping[str, int]
    arrays: Mapping[str, NDArray[Any]]


def write(path: PathLike, archive: Archive) -> None:
    """Replace the file in one move, once the new one is wholly on the disk."""
    header = {"format": FORMAT, "version": VERSION}
    header |= {"identity": archive.identity, "counters": archive.counters}
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
            file.writestr(_HEADER, json.dumps(header, indent=1))
            for name, array in archive.arrays.items():
                with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    except OSError as error:
        problem = f"can't save {path} ({error.strerror}); any earlier checkpoint there is intact"
        raise OSError(error.errno, problem) from None


def read(path: PathLike, identity: Mapping[str, str]) -> Archive:
    """The file's contents, if it has this identity."""
    with open(os.path.expanduser(path), "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as file:
                # Nothing is unpacked, so reading never costs more than the file's own size.
                members = file.infolist()
                is_plain = not any(each.compress_type for each in members)
                total = sum(each.compress_size for each in members)
                if not is_plain or total > os.fstat(stream.fileno()).st_size or file.testzip():
                    raise CheckpointError(path)
                counters = _check_header(path, json.loads(file.read(_HEADER)), identity)
                names = [name for name in file.namelist() if name != _HEADER]
                arrays = {name.removesuffix(".npy"): _array(file, name) for name in names}
        except (CheckpointError, MemoryError):
            raise
        except Exception as error:  # zipfile, json and NumPy raise a dozen kinds between them.
            raise CheckpointError(path) from error
    return Archive(identity, counters, arrays)


def check_layout(path: PathLike, found: Archive, model: Archive, free: Iterable[str] = ()) -> None:
    """Refuse other names, types or shapes than the model's. `free` arrays can have any length."""

    def layout(archive: Archive) -> Any:
        return set(archive.counters), {
            name: (array.dtype.char, array.ndim if name in free else array.shape)
            for name, array in archive.arrays.items()
        }

    if layout(found) != layout(model):
        raise CheckpointError(path)


def describe_rule(rule: Rule) -> str:
    """The rule's text. A user's class can be edited under the same name, so its graph counts."""
    if type(rule) in RULES.values():
        return method_text(rule)
    traced = trace(rule)
    outputs = [traced.x, *(node for slot in traced.slots for node in (slot.next, slot.start))]
    outputs += [] if traced.point is None else [traced.point]
    return f"{method_text(rule)} {fingerprint(outputs)} {traced.values(rule)}"


def describe_bounds(bounds: Bounds) -> str:
    if bounds is None:
        return "none"
    low, high = (side + 0.0 for side in bounds)  # -0.0 is 0.0
    if (low == low[0]).all() and (high == high[0]).all():
        return f"({low[0]}, {high[0]})"
    return f"({low[0]}, {high[0]}), ... {_digest(np.array([low, high], '<f8').tobytes())}"


def fingerprint(outputs: list[Node]) -> str:
    """A short text that differs for graphs that differ."""
    place = {node: i for i, node in enumerate(walk(outputs))}
    rows = [(node.op, node.value, [place[a] for a in node.args]) for node in place]
    return _digest(json.dumps([rows, [place[node] for node in outputs]]).encode())


def _digest(data: bytes) -> str:
    return f"#{hashlib.sha256(data).hexdigest()[:16]}"


def _check_header(path: PathLike, header: Any, identity: Mapping[str, str]) -> dict[str, int]:
    if header["format"] != FORMAT:
        raise CheckpointError(path)
    if header["version"] != VERSION:
        problem = f"has format {header['version']!r:.20}, and this talweg reads format {VERSION}"
        raise CheckpointError(path, problem)
    for name, ours in identity.items():
        if (theirs := header["identity"][name]) != ours:
            alike = [*map(str.__eq__, theirs, ours), False].index(False)
            theirs, ours = (text[max(alike - 100, 0) :] for text in (theirs, ours))
            raise CheckpointError(path, f"was saved with {name} {theirs!r:.200}, not {ours!r:.200}")
    counters: dict[str, int] = header["counters"]
    if not all(type(count) is int and -1 <= count < 2**53 for count in counters.values()):
        raise CheckpointError(path)
    return counters


def _array(file: zipfile.ZipFile, name: str) -> NDArray[Any]:
    """Allocate only what the member holds, whatever size its header claims."""
    with file.open(name) as member:
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        return np.frombuffer(member.read(), dtype).reshape(shape, order="F" if fortran else "C")
