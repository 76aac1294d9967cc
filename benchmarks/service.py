"""The service's peak memory while ten 48-megapixel PNGs arrive at once. Linux only.

python benchmarks/service.py MODEL
"""

import io
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from PIL import Image

UPLOADS = 10
SIZE = (8000, 6000)


def peak_gigabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9


def upload(url, mode, size, times):
    Image.new(mode, size, "grey").save(content := io.BytesIO(), "PNG")
    files = {"file": ("a.png", content.getvalue())}
    with httpx.Client(trust_env=False, timeout=None) as client, ThreadPoolExecutor(times) as pool:
        for answer in pool.map(lambda _: client.post(url, files=files), range(times)):
            answer.raise_for_status()


def main():
    command = [sys.executable, "-m", "partwise", "serve", sys.argv[1], "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            upload(f"{url}/predict", "RGB", (224, 224), 1)
            print(f"One small image: {peak_gigabytes(process):.2f} GB")
            for route, mode in (("predict", "RGB"), ("explain", "RGBA")):
                upload(f"{url}/{route}", mode, SIZE, UPLOADS)
                print(f"{UPLOADS} {mode} images to /{route}: {peak_gigabytes(process):.2f} GB")
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
