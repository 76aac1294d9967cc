"""Cold training beside another release: python benchmarks/releases.py OTHER DATA [FLAG...]

OTHER is a checkout of an earlier release, such as `git worktree add OTHER 8972605` makes. Both
commands start together, with one thread and an empty cache each, and are timed by their CPU time.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def start(checkout, data, flags, folder):
    command = [sys.executable, "-m", "partwise", "train", data, "--out", folder / "model", *flags]
    settings = {"PYTHONPATH": checkout / "src", "PARTWISE_CACHE": folder / "cache"}
    environment = os.environ | settings | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen([*command, "--json"], env=environment, stdout=subprocess.PIPE)


def finish(process):
    """Its figures, and its seconds of CPU time."""
    figures = json.load(process.stdout)
    *_, usage = os.wait4(process.pid, 0)
    return figures, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def main():
    other, data, *flags = sys.argv[1:]
    checkouts = {"this": Path(__file__).resolve().parents[1], "other": Path(other)}
    with tempfile.TemporaryDirectory() as folder:
        running = {x: start(at, data, flags, Path(folder, x)) for x, at in checkouts.items()}
        seconds = {}
        for name, process in running.items():
            figures, seconds[name], memory = finish(process)
            scores = {key: figures[key] for key in ("accuracy", "mean_average_precision", "view")}
            print(f"{name}: {seconds[name]:.0f} s, {memory:.1f} GB, {scores}", flush=True)
    print(f"{seconds['this'] / seconds['other']:.2f}x the time")


if __name__ == "__main__":
    main()
