import json

import numpy as np
import pytest
import torch

from partwise.core.examples import Examples
from partwise.reproduce import cbc_ablation
from partwise.reproduce.cbc import ABLATION, EXPERIMENTS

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
    assert len(printed["variants"]) == 11
    assert all(f'rowheader">{variant["settings"]}<' in page for variant in printed["variants"])
    likeness = {variant["settings"]: variant["likeness"] for variant in printed["variants"]}
    assert len(printed["findings"]) == 7
    for finding in printed["findings"]:
        change = likeness[finding["settings"]] - likeness["standard"]
        assert finding["change"] == pytest.approx(change, abs=1e-6)
    assert len(cbc_ablation.variants(full_grid=True)) == 96


def test_likeness_is_each_class_s_best_correlation():
    images, labels = torch.rand(6, 1, 5, 5), torch.tensor([0, 0, 0, 1, 1, 1])
    pictures = torch.stack([images[1] / 2 + 0.2, torch.rand(1, 5, 5)])
    examples = Examples(images, images, torch.nn.Identity(), np.arange(6), labels)
    naive = np.corrcoef(images.flatten(1), pictures.flatten(1))[3:6, 6:].max()
    assert cbc_ablation.likeness(pictures, examples).tolist() == pytest.approx([1, naive], abs=1e-5)


def test_a_finding_needs_the_classes_to_agree():
    standard = torch.full((4,), 0.5)
    likenesses = {
        "standard": standard,
        "unit_filters=false": standard + torch.tensor([-0.1, -0.12, -0.08, -0.1]),
        "activation=relu": standard + torch.tensor([-0.4, 0.1, -0.2, 0.1]),
        "batch_norm=true": standard + torch.tensor([0.1, 0.12, 0.08, 0.1]),
    }
    found = list(cbc_ablation.findings(likenesses))
    assert [one.here for one in found] == ["worse", "no clear change", "better"]
    assert found[0].margin_of_error == pytest.approx(3.182 * 0.01633 / 2, rel=1e-3)
