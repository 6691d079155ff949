"""One of our optimizers beside torch's own, over equal parameters."""

import torch

import talweg.torch as optim

NAMES = ["SGD", "Adagrad", "Adadelta", "RMSprop", "Adam", "AdamW", "Adamax", "NAdam", "RAdam"]


class Pair:
    def __init__(self, name, params, ours=None, **arguments):
        self.params = list(params)
        self.twins = [
            p.detach().resolve_conj().clone(memory_format=torch.contiguous_format)
            for p in self.params
        ]
        self.ours = getattr(optim, name)(self.params, **arguments, **(ours or {}))
        self.theirs = getattr(torch.optim, name)(self.twins, foreach=False, **arguments)

    def give(self, make=torch.randn_like):
        for param, twin in zip(self.params, self.twins, strict=True):
            param.grad = grad = make(param.detach())
            twin.grad = None if grad is None else grad.resolve_conj().resolve_neg().clone()

    def step(self, times=1, make=torch.randn_like):
        for _ in range(times):
            self.give(make)
            self.ours.step()
            self.theirs.step()
        return self

    def check(self, **tolerance):
        torch.testing.assert_close(self.params, self.twins, **tolerance)


def fused_places(optimizer):
    """The places of the parameters that the last step gave to a kernel."""
    from talweg.kernels import table as at

    tables = [part.batch.table for part in optimizer._engine._plan.parts]
    return sorted(int(row[at.TENSOR]) for table in tables for row in table.rows if row[at.G])
