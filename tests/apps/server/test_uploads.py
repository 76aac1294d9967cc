"""Uploads that are large, slow or never finished."""

import io
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import uvicorn
from fastapi.testclient import TestClient
from PIL import Image
from support import posix_only

from partwise.apps.server import uploads
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench

START_OF_AN_UPLOAD = (
    b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 100000\r\n"
    b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
)


def png(side):
    Image.new("L", (side, side)).save(content := io.BytesIO(), "PNG")
    return {"file": ("a.png", content.getvalue())}


@pytest.fixture
def workbench(scratch_model):
    return Workbench(scratch_model)


@pytest.fixture
def client(workbench):
    with TestClient(create_app(workbench, Access()), base_url="http://127.0.0.1") as client:
        yield client


def test_large_images_take_turns_and_small_ones_pass_them(client, workbench, monkeypatch):
    monkeypatch.setattr(uploads, "SMALL_PIXELS", 100 * 100)
    predict, inside, release = workbench.served.predict, threading.Semaphore(0), threading.Event()

    def held_if_large(images):
        if Image.open(io.BytesIO(images[0])).width > 100:
            inside.release()
            release.wait(60)
        return predict(images)

    monkeypatch.setattr(workbench.served, "predict", held_if_large)
    with ThreadPoolExecutor(6) as pool:
        large = [pool.submit(client.post, "/predict", files=png(101)) for _ in range(6)]
        try:
            assert inside.acquire(timeout=60)
            assert client.post("/predict", files=png(100)).status_code == 200
            assert not inside.acquire(timeout=0.2)
        finally:
            release.set()
    assert [future.result().status_code for future in large] == [200] * 6


def test_running_out_of_memory_is_an_answer(client, workbench, monkeypatch):
    monkeypatch.setattr(workbench.served, "predict", lambda _: torch.empty(2**58))
    answer = client.post("/predict", files=png(28))
    assert (answer.status_code, answer.json()["error"]["kind"]) == (503, "out_of_memory")


@pytest.mark.parametrize("trickle", [b"", b"x"], ids=["stalled", "trickling"])
def test_a_slow_upload_is_given_up(workbench, monkeypatch, trickle):
    monkeypatch.setattr(uploads, "SECONDS_OF_PATIENCE", 0.3)
    server = uvicorn.Server(uvicorn.Config(create_app(workbench, Access()), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2) as pool:
        pool.submit(server.run, [listener])
        try:
            with socket.create_connection(listener.getsockname(), timeout=30) as connection:
                connection.sendall(START_OF_AN_UPLOAD)
                answer = pool.submit(connection.recv, 1000)
                while not answer.done():
                    connection.send(trickle)
                    time.sleep(0.05)
                assert answer.result().startswith(b"HTTP/1.1 408")
        finally:
            server.should_exit = True


@posix_only("sends a POSIX signal")
def test_ctrl_c_stops_the_server_during_a_stalled_upload(scratch_model):
    command = [sys.executable, "-m", "partwise", "serve", scratch_model, "--port", "0", "--json"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            port = int(json.loads(process.stdout.readline())["url"].rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
                # Its answer to this tells that it has begun to wait for the body.
                asking = b"Expect: 100-continue\r\nHost"
                connection.sendall(START_OF_AN_UPLOAD.partition(b"--b")[0].replace(b"Host", asking))
                assert connection.recv(1000).startswith(b"HTTP/1.1 100")
                process.send_signal(signal.SIGINT)
                assert connection.recv(1000).startswith(b"HTTP/1.1 503")
                assert process.wait(30) == 130
            assert process.stderr.read() == b"Warning: Interrupted.\n"
        finally:
            process.kill()
