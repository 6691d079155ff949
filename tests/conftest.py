import os
import sys
from pathlib import Path

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests keep their kernels out of the user's own cache.
os.environ.setdefault("TALWEG_CACHE_DIR", str(Path(__file__).parents[1] / ".kernel_cache"))

# Triton reads this when it is imported, which can be before pytest has parsed its options.
if "--gpu" not in sys.argv:
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the torch tests on a CUDA device")
