"""What every command shares: messages in place of tracebacks, and lines that can be trusted."""

import csv
import io
import shutil
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from support import assert_mentions, posix_only

import partwise
from partwise.apps.cli.printing import print_csv_row
from partwise.core.console import printable

# Runs the program, and sends it a signal just as it imports a module.
SIGNALLED = """
import os, runpy, sys
module, number = sys.argv.pop(1), int(sys.argv.pop(1))
sys.addaudithook(
    lambda event, given: event == "import" and given[0] == module and os.kill(os.getpid(), number)
)
runpy.run_module("partwise", run_name="__main__")
"""


@pytest.mark.parametrize("ending", "\n\r\v\f\x1c\x85\u2028\u2029")
def test_no_name_can_end_a_line(ending):
    assert printable(f"é{ending}Error: 猫") == f"é{ascii(ending)[1:-1]}Error: 猫"


@posix_only("puts line breaks in file names")
def test_a_line_break_in_a_name_forges_no_line(run, photos, scratch_model, tmp_path):
    data = shutil.copytree(photos / "train", tmp_path / "data")
    (odd := data / "bar\nForged").mkdir()
    shutil.copy(data / "bar/0.png", odd / "good\nForged.png")
    for name in ("a", "b"):
        (odd / f"{name}\nForged.png").write_bytes(b"")
    for command, status in (
        (("check", data), 3),
        (("train", data, "--out", tmp_path / "model"), 2),
        (("predict", scratch_model, odd), 3),
        (("explain", scratch_model, odd), 3),
    ):
        lines = run(*command, status=status).output.splitlines()
        assert sum("a\\nForged.png" in line for line in lines)
        assert not any(line.strip().startswith("Forged") for line in lines)
        if command[0] == "train":  # The message's own line breaks stay.
            assert lines[-1].startswith("  ")
            assert "--skip-bad" in lines[-1]
            assert "Forged" not in lines[-1]


def test_a_row_of_csv_stays_one_row(capsys):
    print_csv_row(cells := ["a\rb", "c\nd", 'e,"f"', "g\r\n"])
    assert list(csv.reader(io.StringIO(capsys.readouterr().out, newline=""))) == [cells]


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("fail", "memory"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "memory"),
        (lambda: np.empty(2**60, np.uint8), "memory"),
        (raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate")), "GPU memory"),
        (raising(RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")), "GPU memory"),
        (raising(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")), "GPU memory"),
    ],
)
def test_running_out_of_memory_names_the_commands_own_remedies(run, monkeypatch, fail, memory):
    for name in ("train", "load"):
        monkeypatch.setattr(partwise, name, lambda *_, **__: fail())
    said = run("train", "data", "--out", "model", status=1).stderr
    assert_mentions(said, memory, "--image-size")
    assert ("--device cpu" in said) == (memory == "GPU memory")
    assert "--image-size" not in run("evaluate", "model", "data", status=1).stderr


def test_a_bug_is_not_taken_for_a_lack_of_memory(run, monkeypatch):
    monkeypatch.setattr(partwise, "load", lambda *_, **__: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        run("evaluate", "model", "data")


def signalled(module, number, *arguments):
    command = [sys.executable, "-c", SIGNALLED, module, str(int(number)), *arguments]
    # A shell ignores Ctrl-C for its background jobs, and their children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=heed)


@posix_only("sends a POSIX signal")
@pytest.mark.parametrize("module", ["typer", "safetensors"])
def test_ctrl_c_during_start_up_gives_no_traceback(module):
    done = signalled(module, signal.SIGINT, "info", "model")
    assert (done.returncode, done.stderr) == (130, "Warning: Interrupted.\n")


@posix_only("sends a POSIX signal")
def test_a_terminated_run_tidies_up(photos, backbone, tmp_path):
    options = ("--backbone", backbone, "--out", tmp_path / "model")
    done = signalled("transformers", signal.SIGTERM, "train", photos, *options)
    assert done.returncode == 143, done.stderr
    assert not list(tmp_path.iterdir())
