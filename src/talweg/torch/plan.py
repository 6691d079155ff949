"""Sort an optimizer's tensors into tables for the kernels, and notice when they go stale."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from talweg.kernels import table as at
from talweg.kernels.program import Program
from talweg.torch import batches, native, shards
from talweg.torch import state as states
from talweg.torch.groups import Group


class Part(NamedTuple):
    """Tensors of one group, type, device and sharding, which one kernel call steps."""

    group: int
    program: Program
    sharding: shards.Sharding
    batch: batches.Batch


class Survey(NamedTuple):
    """What a step has to do."""

    stepped: list[Tensor]  # every parameter that has a gradient
    others: list[int]  # the places of those that no part serves
    grads: list[Any]  # of the local tensors, by place


class Plan:
    """The tables hold raw addresses. `survey` checks every tensor before each use of them."""

    def __init__(
        self,
        params: Sequence[Tensor],
        group_of: Sequence[int],
        groups: Sequence[Group],
        state: Mapping[Any, dict[str, Any]],
        unscale: bool,
    ) -> None:
        self.group_of = group_of
        self.parts: list[Part] = []
        self.shardings = [shards.sharding(param) for param in params]
        #: Where each sharding's norm is summed. Every rank lists them in the same order.
        self.devices = {s: p.device for s, p in zip(self.shardings, params, strict=True)}
        self._has_wrappers = any(map(shards.is_sharded, params))
        self._state_size = len(state)
        self._inspector = None
        self._cells: dict[int, Any] = {}
        if not native.is_available():
            return
        devices = {param.device for param in params if param.device.type in batches.KINDS}
        self._inspector = native.Inspector(devices, {type(shards.local(p)) for p in params})
        self._keys = list(dict.fromkeys(["step", *(k for g in groups for k in g.keys.values())]))

        rows = {}
        for place, param in enumerate(params):
            if row := self._row(param, state.get(param), groups[group_of[place]]):
                rows[place] = row
        self._spans, shared = _spans(rows)
        alike = defaultdict(list)
        for place in sorted(rows.keys() - shared):
            param = params[place]
            key = (group_of[place], states.REALS[param.dtype], param.device, self.shardings[place])
            alike[key].append(place)

        order = {id(owner): place for place, owner in enumerate(state)}
        entries = [[order.get(id(param), -1), 0, 0, 0] for param in params]
        for (group, dtype, device, sharding), places in alike.items():
            program = groups[group].program(dtype, unscale)
            sizes = [rows[place][1][1] // getattr(torch, dtype).itemsize for place in places]
            if not (batch := batches.make(program, sizes, places, device)):
                continue
            self.parts.append(Part(group, program, sharding, batch))
            for cells, place in zip(batch.table.rows, places, strict=True):
                self._cells[place] = cells
                count, x, *rest = (address for address, _ in rows[place])
                cells[at.COUNT : at.first_hoisted(program)] = [count, x, 0, *rest]
                entries[place][1:3] = cells[at.G :].ctypes.data, rows[place][1][1]
        self._entries = np.array(entries, np.int64).reshape(-1, 4)
        if self._has_wrappers:
            self._entries[:, 0] = range(len(params))
        self._others = np.empty(len(params), np.int64)
        self._look(params, [None] * len(params), state)

    def survey(self, params: list[Tensor], state: Mapping[Any, dict[str, Any]]) -> Survey | None:
        """Point the tables at today's gradients. None means that this plan can't be used again."""
        if len(state) != self._state_size:
            return None
        if self._has_wrappers:
            grads = list(map(shards.local_gradient, params))
        else:
            grads = [param.grad for param in params]
        if self._inspector is None:
            others = [place for place, grad in enumerate(grads) if grad is not None]
            return Survey([params[place] for place in others], others, grads)
        found, absent = self._look(params, grads, state)
        if found < 0:
            return None
        if absent:
            params = [p for p, grad in zip(params, grads, strict=True) if grad is not None]
        if self._has_wrappers:
            params = [*params, *map(shards.local, params)]
        return Survey(params, self._others[:found].tolist() if found else [], grads)

    def adopt(self, grads: dict[int, Tensor], params: list[Tensor]) -> list[Tensor]:
        """Take from `grads` each one that alone keeps its parameter from a kernel, as a copy.

        The tables point at the copies, so keep them until the step is done.
        """
        copies: list[Tensor] = []
        if not self._inspector:
            return copies
        for place in [p for p in grads if p in self._cells and not grads[p].is_sparse]:
            copy = torch.empty_like(shards.local(params[place]), requires_grad=False)
            copies.append(copy.copy_(grads.pop(place)))
            self._cells[place][at.G] = self._inspector.address(copy)
        return copies

    def _look(self, params: Sequence[Any], grads: list[Any], state: Mapping[Any, Any]) -> Any:
        assert self._inspector
        if self._has_wrappers:
            entries = [{k: shards.local(v) for k, v in state.get(p, {}).items()} for p in params]
            params = owners = list(map(shards.local, params))
        else:
            owners, entries = list(state), list(state.values())
        lists = (id(params), id(grads), id(owners), id(entries), id(self._keys))
        objects = (*lists, len(self._keys), self._inspector.facts)
        return self._inspector.compiled.survey(objects, self._entries, self._spans, self._others)

    def _row(self, param: Tensor, state: Any, group: Group) -> list[tuple[int, int]] | None:
        """Address and length of the count, the parameter and its state, if a kernel fits."""
        if not (isinstance(state, dict) and param.dtype in states.REALS and self._inspector):
            return None
        forms = states.forms(param, group)
        if not all(states.fits(state.get(key), form) for key, form in forms.items()):
            return None
        count, *rest = (shards.local(state[key]) for key in forms)
        x, arrays = shards.local(param), rest[: len(group.trace.arrays)]
        addresses = list(map(self._inspector.address, (count, x, *rest)))
        if x.device.type not in batches.KINDS or not all(addresses):
            return None
        if x.is_inference() or not all(states.lies_like(x, each) for each in (x, *arrays)):
            return None
        return [(a, t.nbytes) for a, t in zip(addresses, (count, x, *rest), strict=True)]


def _spans(rows: dict[int, list[tuple[int, int]]]) -> tuple[Any, set[int]]:
    """The written memory as sorted starts and running ends, and the rows that share any of it."""
    spans = sorted((start, start + n, place) for place, row in rows.items() for start, n in row)
    shared: set[int] = set()
    reach, holder, ends = 0, -1, []
    for start, end, place in spans:
        if start < reach:
            shared |= {place, holder}
        if end > reach:
            reach, holder = end, place
        ends.append(reach)
    return np.array([[span[0] for span in spans], ends], np.int64), shared
