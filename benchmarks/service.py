"""The service's latency, what batching its requests gains, and its peak memory. Linux only.

python benchmarks/service.py MODEL [latency] [batching] [memory] [--image FILE] [--device D]
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from threading import local

import httpx
from PIL import Image

from partwise.apps.server.batching import MOST_TOGETHER

CLIENTS, ROUNDS = 8, 5
UPLOADS, LARGE = 10, (8000, 6000)
PROGRAM = """
from partwise.__main__ import main
from partwise.apps.server import batching
batching.MOST_TOGETHER = {}
main()
"""


@contextmanager
def served(given, most_together=MOST_TOGETHER):
    command = [
        sys.executable,
        "-c",
        PROGRAM.format(most_together),
        "serve",
        given.model,
        "--port",
        "0",
        "--json",
    ]
    with subprocess.Popen([*command, "--device", given.device], stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def png(mode, size):
    Image.new(mode, size, "grey").save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def post(client, url, image, **options):
    client.post(url, files={"file": ("a.png", image)}, **options).raise_for_status()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seconds(work, cpu_clock=time.process_time):
    """On the wall, and of CPU."""
    wall, cpu = time.perf_counter(), cpu_clock()
    work()
    return time.perf_counter() - wall, cpu_clock() - cpu


def latency(given, image):
    with served(given) as (_, url), httpx.Client(base_url=url, trust_env=False) as client:
        for name, headers in (("A kept connection", {}), ("A new one", {"Connection": "close"})):
            times = [
                seconds(lambda sent=headers: post(client, "/predict", image, headers=sent))[0]
                for _ in range(given.requests)
            ]
            print(f"{name}: {1000 * median(times):.1f} ms a request")


def batching(given, image):
    with (
        served(given, most_together=1) as single,
        served(given) as batched,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):
        own = local()

        def request(url):
            own.client = getattr(own, "client", None) or httpx.Client(trust_env=False, timeout=None)
            post(own.client, f"{url}/predict", image)

        def measured(process, url):
            urls = [url] * given.requests
            return seconds(lambda: list(clients.map(request, urls)), lambda: cpu_seconds(process))

        rounds = [(measured(*single), measured(*batched)) for _ in range(1 + ROUNDS)][1:]
    for clock, title in enumerate(("Wall time", "The server's CPU time")):
        alone, together = (
            1000 * median(times[way][clock] for times in rounds) / given.requests for way in (0, 1)
        )
        print(
            f"{title} a request, with {CLIENTS} clients: {alone:.1f} ms singly, and {together:.1f} "
            f"ms in batches ({alone / together:.2f}× as fast)"
        )


def memory(given, image):
    with served(given) as (process, url), httpx.Client(trust_env=False, timeout=None) as client:

        def peak_after(route, content, times):
            with ThreadPoolExecutor(times) as pool:
                list(pool.map(lambda _: post(client, f"{url}/{route}", content), range(times)))
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9

        print(f"One small image: {peak_after('predict', image, 1):.2f} GB")
        for route, mode in (("predict", "RGB"), ("explain", "RGBA")):
            peak = peak_after(route, png(mode, LARGE), UPLOADS)
            print(f"{UPLOADS} {mode} images of 48 megapixels to /{route}: {peak:.2f} GB")


def main():
    rows = {row.__name__: row for row in (latency, batching, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("rows", nargs="*", default=list(rows))
    parser.add_argument("--image", type=Path)
    parser.add_argument("--requests", type=int, default=48, help=f"A multiple of {CLIENTS}.")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    image = given.image.read_bytes() if given.image else png("RGB", (224, 224))
    for row in given.rows:
        rows[row](given, image)


if __name__ == "__main__":
    main()
