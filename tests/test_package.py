"""The package as users get it."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import unavailable

import partwise

ROOT = Path(__file__).parents[1]
INSTALLED = """
import sys
for name in [name for name in sys.modules if name.partition(".")[0] == "partwise"]:
    del sys.modules[name]  # The checkout's. Only the dependencies stay imported.
site, photos, image, out = sys.argv[1:]
sys.path.insert(0, site)
import partwise
model = partwise.train(photos, out, epochs=3)
print(partwise.__file__, ascii(model.explain(image).to_html()))
"""


@pytest.mark.parametrize("name", partwise.__all__)
def test_each_public_name_resolves(name):
    assert getattr(partwise, name).__name__.endswith(name)


def test_the_example_of_a_users_own_loop_learns():
    example = runpy.run_path(str(ROOT / "examples/own_loop.py"))
    assert example["accuracy"] > 0.9


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_trains_and_explains(
    source, python, photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)

    def run(*command):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        unavailable("needs git and a clone")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-compile")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", requirement)
    site, image = tmp_path / "site", photos / "test/bar/0.png"
    child = python("-c", INSTALLED, site, photos, image, "model")
    assert child.wait() == 0, child.stderr
    assert child.stdout.startswith(str(site))
    assert "partwise explanation" in child.stdout
    assert (tmp_path / "model/report.html").exists()
