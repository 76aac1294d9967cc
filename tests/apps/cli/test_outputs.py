"""What `explain --out` writes, and what it leaves alone."""

import subprocess
import sys

import pytest
from support import refused, snapshot


@pytest.mark.parametrize("name", ["why.html", "why.pdf", "why.svg", "overlays"])
def test_a_mistyped_path_writes_nothing(run, scratch_model, photos, tmp_path, name, logged):
    run("explain", scratch_model, tmp_path / "typo.png", "--out", tmp_path / name, status=3)
    assert not list(tmp_path.iterdir())
    run("explain", scratch_model, photos / "test/bar/0.png", "--out", tmp_path / name)
    before = snapshot(tmp_path)
    run("explain", scratch_model, tmp_path / "typo.png", "--out", tmp_path / name, status=3)
    assert snapshot(tmp_path) == before != {}
    last = logged.records[-1]
    assert (last.levelname, last.args) == ("WARNING", (tmp_path / name,))


@pytest.mark.parametrize(("name", "mark"), [("why.pdf", b"/FontFile2"), ("why.SVG", b"<svg")])
def test_a_figure_replaces_only_a_figure(run, scratch_model, photos, tmp_path, name, mark):
    out = tmp_path / name
    arguments = ("explain", scratch_model, photos / "test/bar/0.png", "--out", out)
    run(*arguments)
    run(*arguments)
    assert mark in out.read_bytes()
    out.write_text("my thesis")
    with refused("destination", out, "--force"):
        run(*arguments)
    assert out.read_text() == "my thesis"


def test_a_figure_of_several_images_is_refused(run, scratch_model, photos, tmp_path):
    with refused("destination", "why.pdf", ".html"):
        run("explain", scratch_model, photos / "test/bar", "--out", tmp_path / "why.pdf")
    assert not list(tmp_path.iterdir())


def test_explanations_load_no_torch_and_draw_nothing_until_asked():
    script = (
        "import sys, partwise.report.explanations, partwise.report.tiles\n"
        "assert 'matplotlib' not in sys.modules\n"
        "from partwise.report import explanations_page, overlay, paper_figure\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
