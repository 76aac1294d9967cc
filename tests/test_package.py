"""The package as users get it, and the direction of its imports."""

import ast
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import unavailable

import partwise

ROOT = Path(__file__).parents[1]
LAYERS = [
    {
        "errors",
        "wording",
        "console",
        "files",
        "overrides",
        "results",
        "findings",
        "views",
        "method",
        "team",
    },
    {"data", "backbones", "augmentation"},
    {"cbc", "icaps"},
    {"registry", "training", "store"},
    {"trust"},
    {"editing", "export", "report"},
    {"api"},
    {"server"},
    {"cli", "__main__", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
# Results draw themselves in a notebook; training and trust know a method only by its protocol.
LATE = {("results", "report")}
FORBIDDEN = {(a, b) for a in ("cbc", "icaps", "training", "trust") for b in {"cbc", "icaps"} - {a}}


def test_imports_point_down():
    imports = set()
    for path in (ROOT / "src/partwise").rglob("*.py"):
        importer = path.relative_to(ROOT / "src/partwise").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("partwise."):
                imports.add((importer, node.module.split(".")[1]))
    assert {(a, b) for a, b in imports if LEVEL[b] > LEVEL[a]} == LATE
    assert not imports & FORBIDDEN


@pytest.mark.parametrize("name", partwise.__all__)
def test_each_public_name_resolves(name):
    assert getattr(partwise, name).__name__.endswith(name)


def test_the_example_of_a_users_own_loop_learns():
    example = runpy.run_path(str(ROOT / "examples/own_loop.py"))
    assert example["accuracy"] > 0.9


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_trains_and_explains(source, photos, tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        unavailable("needs git and a clone")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", requirement)
    script = (
        "import sys, partwise\n"
        "model = partwise.train(sys.argv[1], 'model', epochs=3)\n"
        "print(partwise.__file__, ascii(model.explain(sys.argv[2]).to_html()))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = run(sys.executable, "-c", script, photos, photos / "test/bar/0.png", env=environment)
    assert printed.startswith(str(tmp_path / "site"))
    assert "partwise explanation" in printed
    assert (tmp_path / "model/report.html").exists()
