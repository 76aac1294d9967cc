"""Real processes that start at once: they are forked from a server that has done the slow imports.

Use `subprocess` where the start itself is under test, such as what is imported or run at exit.
"""

import gc
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 240  # Seconds.
SLOW_IMPORTS = [
    "accelerate",
    "partwise.apps.cli",
    "partwise.trainer",
    "pytest",  # multiprocessing imports the main script again in each child.
    "torch._dynamo",  # Any optimiser imports it.
    "torch.distributed.launcher",
    "transformers.models.auto.modeling_auto",
    "transformers.models.dinov2.modeling_dinov2",
]

if "forkserver" in multiprocessing.get_all_start_methods():
    _context = multiprocessing.get_context("forkserver")
    _context.set_forkserver_preload(SLOW_IMPORTS)
else:
    _context = multiprocessing.get_context("spawn")


class Child:
    """`python -m MODULE ...` or `python -c SCRIPT ...`, in the caller's environment and folder."""

    def __init__(self, *arguments):
        self._output = tempfile.TemporaryDirectory()
        self._stdout, self._stderr = (Path(self._output.name, name) for name in ("out", "err"))
        self._stdout.touch()
        self._stderr.touch()
        given = (list(map(str, arguments)), dict(os.environ), self._stdout, self._stderr)
        self._process = _context.Process(target=_run, args=given)
        self._process.start()

    @property
    def stdout(self):
        """All that it has printed so far."""
        return self._stdout.read_text(encoding="utf-8")

    @property
    def stderr(self):
        return self._stderr.read_text(encoding="utf-8")

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def run_until(self, condition):
        """Wait for the condition to hold, and fail if the child ends first."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self._process.is_alive(), self.stderr
            assert time.monotonic() < deadline, self.stderr
            time.sleep(0.01)

    def wait(self):
        """Its exit status, or minus the signal that killed it."""
        self._process.join(PATIENCE)
        assert not self._process.is_alive(), self.stderr
        return self._process.exitcode

    def close(self):
        self._process.terminate()
        self._process.join(5)
        self._process.kill()
        self._process.join()
        self._output.cleanup()


def _run(arguments, environment, stdout, stderr):
    gc.freeze()  # A collection would visit, and so copy, all that the server imported.
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in ((1, stdout), (2, stderr)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    # A suite that a shell started in the background inherits "ignore".
    signal.signal(signal.SIGINT, signal.default_int_handler)
    option, program, *rest = arguments
    sys.argv = [option, *rest]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})
