import os
import socket
import subprocess
import sys

import pytest
import torch

import talweg.torch as optim


def test_two_gloo_processes(tmp_path, pytestconfig):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.pytorch.two_ranks", str(rank), tmp_path],
            cwd=pytestconfig.rootpath,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    passed = [rank.communicate(timeout=300)[0].splitlines()[-6:] for rank in ranks]
    checks = ["ddp", "ddp_bfloat16", "fsdp2", "fsdp2_skips_together", "zero", "checkpoint"]
    assert passed == [checks, checks]


def test_clipping_a_flattened_fsdp_model_is_refused():
    p = torch.ones(3)
    p.grad, p._fsdp_flattened = torch.ones(3), True
    with pytest.raises(ValueError, match="only this rank's part"):
        optim.Adam([p], max_grad_norm=1).step()
