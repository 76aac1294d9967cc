"""Each page's commands and Python examples, run in order as a reader would run them.

A new example runs by default. If it reads a new file or name, add a stand-in to conftest.py.
"""

import csv
import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from .reading import PAGES, ROOT, examples, name_of

# The only command lines that are not run. test_reference.py checks them as far as it can.
NOT_RUN = (
    r"^(pip|curl|hf) ",  # They need a network.
    r"^python3 -m venv |^source ",  # The tests have their environment.
    r"^cmake |^build/predict ",  # store/onnx/test_export.py compiles and runs that example.
    r"^torchrun ",  # It starts several processes.
    r"^python benchmarks/|^partwise reproduce .*--data ",  # Long runs on real data sets.
    r"^partwise serve | --watch\b",  # They never end.
    r" --backbone timm/",  # timm is not among the tests' dependencies.
)

# These go before a line's own options, which therefore win.
SHORTCUTS = {"demo": ("--epochs", 5), "attack": ("--limit", 1, "--effort", 0.01)}

DESTINATION = re.compile(r'(?:--out |--geojson |\bout="|\.(?:save|savefig|to_csv)\(")([^\s"]+)')
FILE_IN_COMMENT = re.compile(r"\w[\w/.]*\.(?:html|png|geojson)\b")


def is_run(example):
    if example.is_python:
        return True
    if name_of(example.page) == "README" and example.words[1] in ("demo", "export"):
        # Each takes ten seconds, so it is left out while another page has the same line.
        others = (line for page in PAGES if page != example.page for line in examples(page))
        return example.words not in (line.words for line in others if not line.is_python)
    return not re.search("|".join(NOT_RUN), example.text)


def runnable(page):
    return list(filter(is_run, examples(page)))


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_the_examples_of_a_page_work(page, namespace, run):
    for example in runnable(page):
        destinations = [Path(name) for name in DESTINATION.findall(example.text)]
        for path in destinations:
            remove(path)  # A page may show several ways to write the same thing.
        try:
            if example.is_python:
                run_python(example, namespace)
            else:
                run_command(example, run)
            for path in destinations:
                assert has_content(path), f"{path} was not written"
        except Exception as error:
            error.add_note(f"In {example}: {example.text}")
            raise


def run_python(example, namespace):
    source = example.text.replace(", ...]", "] * 4")  # A list that trails off is repeated.
    padding = "\n" * (example.line - 1)  # So that a traceback shows the page's own line.
    exec(compile(padding + source, example.page, "exec"), namespace)


def run_command(example, run):
    match example.words:
        case ["cd", folder]:
            os.chdir(folder)
        case ["mkdir", folder]:
            Path(folder).mkdir()
        case ["python", script, *arguments]:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sys, "argv", [script, *arguments])
                runpy.run_path(str(ROOT / script), run_name="__main__")
        case ["partwise", command, *arguments]:
            # So few images never pass: `--strict` gives 4 for concerns, or 5 for fail.
            status = pytest.approx(4.5, abs=0.5) if "--strict" in arguments else 0
            result = run(command, *SHORTCUTS.get(command, ()), *arguments, status=status)
            check_output(command, arguments, result.stdout)
        case _:
            raise AssertionError("This program is neither run nor listed in NOT_RUN.")

    comment = example.text.partition(" # ")[2]
    for name in FILE_IN_COMMENT.findall(comment):
        assert any(Path().rglob(name.replace("NAME", "*"))), f"{name} was not written"
    if "fill" in comment:
        fill_in_labels(Path(DESTINATION.search(example.text)[1]))


def check_output(command, arguments, printed):
    assert printed or "--out" in arguments, "Nothing was printed."
    if "--json" in arguments:
        assert all(json.loads(line) for line in printed.splitlines())
    elif command == "predict":
        rows = list(csv.DictReader(printed.splitlines()))
        assert rows
        assert all(row["label"] and Path(row["path"]).is_file() for row in rows)


def fill_in_labels(table):
    """The reader's part in the review loop: take each suggestion."""
    with table.open(encoding="utf-8-sig") as file:
        rows = [row | {"label": row["suggested"]} for row in csv.DictReader(file)]
    assert rows, f"{table} lists no image to label"
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def has_content(path):
    return any(file.is_file() and file.stat().st_size for file in (path, *path.rglob("*")))
