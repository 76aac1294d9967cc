import json

import pytest

from partwise.cbc.experiments import ABLATION, EXPERIMENTS, ablation_variants

FROM_SCRATCH = sorted(EXPERIMENTS.keys() - {ABLATION, "cbc-imagenet"})


def test_the_list_names_every_experiment(run):
    listed = run("reproduce").stdout
    assert all(name in listed for name in EXPERIMENTS)


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_each_experiment_runs_with_its_comparison(run, photos, name):
    options = ("--data", photos, "--epochs", 4, "--set", "batch_size=8", "--json")
    printed = json.loads(run("reproduce", name, *options).stdout)
    assert printed["experiment"] == name
    assert printed["paper_accuracy"] == EXPERIMENTS[name].paper_accuracy
    assert printed["accuracy"] > 0.5
    assert printed["baseline"].startswith("GLVQ" if "identity" in name else "the equivalent CNN")


def test_the_papers_schedule(run, photos, tmp_path):
    options = ("--data", photos, "--epochs", 6, "--set", "batch_size=8", "--out", tmp_path / "m")
    printed = run("reproduce", "cbc-mnist-10", "--paper-schedule", "--no-baseline", *options).stdout
    assert "99.27%" in printed
    assert "schedule=plateau" in run("info", tmp_path / "m").stdout


def test_the_ablation_shows_each_variant(run, photos, tmp_path):
    options = ("--data", photos, "--epochs", 3, "--set", "batch_size=8", "--out", tmp_path)
    printed = json.loads(run("reproduce", ABLATION, *options, "--json").stdout)
    page = (tmp_path / "ablation.html").read_text(encoding="utf-8")
    assert len(printed["variants"]) == 10
    assert all(f"{variant['settings']}: " in page for variant in printed["variants"])
    assert len(ablation_variants(full_grid=True)) == 96
