"""Run by each of two gloo processes, for test_distributed.py. Each check prints its name."""

import datetime
import math
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

import talweg.torch as optim
from tests.pytorch.pairs import fused_places

RANK, FOLDER = int(sys.argv[1]), Path(sys.argv[2])
BATCHES = torch.randn(6, 2, 4, 5, generator=torch.Generator().manual_seed(1), dtype=torch.float64)


def network():
    """The last layer has one row, so one rank's shard of it is empty."""
    torch.manual_seed(0)
    layers = torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1)
    return torch.nn.Sequential(*layers).double()


def sharded():
    return fully_shard(network(), mesh=init_device_mesh("cpu", (2,)))


def train(model, optimizer, batches=BATCHES):
    for batch in batches:
        optimizer.zero_grad()
        model(batch[RANK].to(next(model.parameters()).dtype)).square().mean().backward()
        optimizer.step()


def check_against_one_process(model):
    alone = network()
    optimizer = torch.optim.SGD(alone.parameters(), 0.1, momentum=0.9)
    for batch in BATCHES:
        optimizer.zero_grad()
        alone(batch).square().mean().backward()
        assert torch.nn.utils.clip_grad_norm_(alone.parameters(), 0.01) > 0.01
        optimizer.step()
    whole = [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]
    torch.testing.assert_close(whole, list(alone.parameters()), rtol=0, atol=1e-12)


CLIPPED = {"lr": 0.1, "momentum": 0.9, "max_grad_norm": 0.01}


def ddp():
    model = DistributedDataParallel(network(), gradient_as_bucket_view=True)
    train(model, optim.SGD(model.parameters(), **CLIPPED))
    check_against_one_process(model)


def ddp_bfloat16():
    model = DistributedDataParallel(network().bfloat16())
    torch.manual_seed(RANK)
    train(model, optim.Adam(model.parameters()))
    flat = torch.nn.utils.parameters_to_vector(model.parameters()).detach().float()
    dist.all_gather(both := [torch.empty_like(flat) for _ in range(2)], flat)
    assert torch.equal(*both)


def fsdp2():
    model = sharded()
    train(model, optimizer := optim.SGD(model.parameters(), **CLIPPED))
    check_against_one_process(model)
    assert fused_places(optimizer) == [0, 1, 2, 3]


def fsdp2_skips_together():
    model = sharded()
    optimizer = optim.Adam(model.parameters(), skip_nonfinite=True)
    model(BATCHES[0, RANK]).sum().backward()
    if RANK == 1:
        next(model.parameters()).grad.to_local()[0] = math.nan
    optimizer.step()
    assert optimizer.skipped == 1


def zero():
    model = DistributedDataParallel(network())
    optimizer = ZeroRedundancyOptimizer(
        model.parameters(), optim.SGD, parameters_as_bucket_view=True, **CLIPPED
    )
    train(model, optimizer)
    check_against_one_process(model)


def checkpoint():
    model = sharded()
    train(model, optimizer := optim.NAdam(model.parameters(), betas=(0.5, 0.9)), BATCHES[:3])
    dcp.save(
        dict(zip("mo", get_state_dict(model, optimizer), strict=True)),
        checkpoint_id=FOLDER / "saved",
    )
    train(model, optimizer, BATCHES[3:])

    again = sharded()
    resumed = optim.NAdam(again.parameters())
    state = dict(zip("mo", get_state_dict(again, resumed), strict=True))
    dcp.load(state, checkpoint_id=FOLDER / "saved")
    set_state_dict(again, resumed, model_state_dict=state["m"], optim_state_dict=state["o"])
    train(again, resumed, BATCHES[3:])
    for ours, theirs in zip(again.parameters(), model.parameters(), strict=True):
        assert torch.equal(ours.to_local(), theirs.to_local())


timeout = datetime.timedelta(seconds=90)
store = (FOLDER / "store").as_uri()
dist.init_process_group("gloo", store, rank=RANK, world_size=2, timeout=timeout)
for check in (ddp, ddp_bfloat16, fsdp2, fsdp2_skips_together, zero, checkpoint):
    check()
    print(check.__name__, flush=True)
dist.barrier()
dist.destroy_process_group()
