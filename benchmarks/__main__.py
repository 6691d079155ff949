"""Run every benchmark, each in a process of its own, or only those named."""

import subprocess
import sys

NAMES = ["optimizer", "minimize", "auto", "sweep", "torch_step", "views", "workbook", "explore"]

for name in sys.argv[1:] or NAMES:
    print(f"\n## benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
