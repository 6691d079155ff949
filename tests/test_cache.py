"""The kernel cache, under the conditions that it meets on shared and broken machines."""

import os
import subprocess
import sys

import pytest

STEP = """
import sys, numpy as np, talweg as tw
x = np.ones(1)
tw.Optimizer(x, tw.GD(0.25)).step([1.0])
kernels = [m for name, m in sys.modules.items() if name.startswith("talweg_") and hasattr(m, "run")]
print(x[0], "cached" if kernels[0].run.cache_hits else "compiled")
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))"


def start(folder, before=""):
    environment = {
        **os.environ,
        "TALWEG_CACHE_DIR": str(folder),
        "NUMBA_CACHE_DIR": f"{folder}_numba",
    }
    command = [sys.executable, "-B", "-W", "error", "-c", before + STEP]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def step(folder, before=""):
    return start(folder, before).communicate()[0].strip()


def test_many_processes_on_a_cold_cache_and_then_damage(tmp_path):
    crowd = [start(tmp_path) for _ in range(4)]
    assert [each.communicate()[0].split()[0] for each in crowd] == ["0.75"] * 4
    assert step(tmp_path) == "0.75 cached"
    assert not list(tmp_path.glob("*draft*"))

    for file in tmp_path.rglob("*.nbc"):
        data = bytearray(file.read_bytes())
        data[200:400] = bytes(200)
        file.write_bytes(data)
    assert step(tmp_path) == "0.75 compiled"
    assert step(tmp_path) == "0.75 cached"


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert step(tmp_path / "file" / "cache") == "0.75 compiled"


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk(tmp_path):
    assert step(tmp_path, FULL_DISK) == "0.75 compiled"


def test_importing_loads_no_heavy_library():
    code = "import sys, talweg; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "torch", "matplotlib", "sympy", "lark"} & set(loaded)
