"""How many of a camera's frames get a row from `predict --watch`, how soon, and at what cost.

python benchmarks/watching.py MODEL [--rate FRAMES_A_SECOND] [--old FILES] [--share]

`--share` turns file events off, as a network share, Windows and macOS do. Linux only.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

FRAMES = 50
WITHOUT_EVENTS = "import sys; sys.modules['inotify_simple'] = None; "
PROGRAM = "from partwise.__main__ import main; main()"


def overwrite(folder, number, content):
    (folder / "latest.jpg").write_bytes(content)


def rename(folder, number, content):
    (folder / "next.part").write_bytes(content)
    (folder / "next.part").replace(folder / "renamed.jpg")


def ring(folder, number, content):
    (folder / f"ring-{number % 8}.jpg").write_bytes(content)


def numbered(folder, number, content):
    (folder / f"frame-{number}.jpg").write_bytes(content)


def jpeg(seed, size):
    blobs = np.random.default_rng(seed).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(blobs).resize(size).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(process, folder, rate):
    rows, lost, old_rows = [], [], []
    frames = [jpeg(seed, (1280, 960)) for seed in range(FRAMES)]

    def read_rows():
        for line in process.stdout:
            (old_rows if "old-" in line else rows).append(time.monotonic())

    def read_warnings():
        for line in process.stderr:
            lost.extend(int(n) for n in re.findall(r"(\d+) frames? w\w+ replaced", line))

    process.stdout.readline()
    with ThreadPoolExecutor(2) as readers:
        readers.submit(read_rows), readers.submit(read_warnings)
        try:
            started, before = time.monotonic(), cpu_seconds(process)
            while any(folder.iterdir()) and not old_rows and process.poll() is None:
                time.sleep(0.1)
            if old_rows:
                print(f"The first old image's row came after {old_rows[0] - started:.1f} s")
            else:
                time.sleep(3)
                print(f"Idle: {(cpu_seconds(process) - before) / 3:.1%} of a core")
            for camera in (overwrite, rename, ring, numbered):
                rows.clear(), lost.clear()
                for number, content in enumerate(frames):
                    time.sleep(1 / rate)
                    camera(folder, number, content)
                finished = time.monotonic()
                while len(rows) + sum(lost) < FRAMES and time.monotonic() < finished + 15:
                    time.sleep(0.1)
                delay = max(rows, default=np.nan) - finished
                print(
                    f"{camera.__name__}: {FRAMES} frames, {len(rows)} rows, {sum(lost)} counted as "
                    f"lost; the last row came {delay:.2f} s after the last frame"
                )
        finally:
            process.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rate", type=float, default=5)
    parser.add_argument("--old", type=int, default=0)
    parser.add_argument("--share", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, old = Path(name), jpeg(0, (32, 32))
        for number in range(given.old):
            (folder / f"old-{number}.jpg").write_bytes(old)
        program = WITHOUT_EVENTS * given.share + PROGRAM
        command = [sys.executable, "-c", program, "predict", given.model, name, "--watch"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            measure(process, folder, given.rate)


if __name__ == "__main__":
    main()
