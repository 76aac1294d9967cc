import json
import math
import sys

import pytest
import torch
from support import refused, shapes

import partwise
from partwise.analysis.attack import decision_based, robustness, stickers
from partwise.analysis.attack.attacks import NORMS, require_foolbox
from partwise.decision.abstention import Abstention
from partwise.decision.single_label import SingleLabel

WEIGHTS = torch.linspace(-1, 1, 16).view(1, 1, 4, 4)


def linear(images):
    """A model whose closest mistakes are known exactly."""
    lead = (images * WEIGHTS).sum((1, 2, 3)) / 8
    return 0.5 + torch.stack([lead, -lead], 1)


@pytest.fixture
def images():
    return 0.5 + WEIGHTS * torch.tensor([0.1, 0.15, -0.1, -0.2])[:, None, None, None]


LABELS = torch.tensor([0, 0, 1, 1])


@pytest.mark.parametrize("name", NORMS)
def test_each_attack_comes_near_the_true_minimum(images, name):
    victim = robustness.plain_victim(linear, images)
    outcome = robustness.attack_all([name], victim, images, LABELS, 1.0)[name]
    assert (linear(outcome.images).argmax(1) != LABELS).all()
    lead = (images * WEIGHTS).sum((1, 2, 3)).abs()
    if NORMS[name] == "l0":
        assert outcome.distances.median() <= 5
    else:
        ratio = outcome.distances / (lead / WEIGHTS.norm(2 if NORMS[name] == "l2" else 1))
        assert ratio.min() >= 1
        assert ratio.max() < (5 if name == "pointwise-l2" else 1.5)


def test_pointwise_moves_pixels_where_none_can_be_restored():
    weights, blank = torch.ones(1, 1, 6, 6), torch.zeros(8, 1, 6, 6)
    weights[0, 0, 3, 2] = 6
    stuck = blank.index_fill(2, torch.tensor(0), 1)
    torch.manual_seed(0)
    found = decision_based.pointwise(
        lambda x: (x * weights).sum((2, 3), True) >= 6, blank, stuck, 600
    )
    assert torch.equal(found, (weights == 6).float().expand_as(found))


def test_beating_the_reject_rule_takes_more(images):
    rule = SingleLabel(classes=("a", "b"), abstention=Abstention(0, 0, min_gap=0.1))
    victim = robustness.guarded_victim(lambda x: (linear(x), torch.ones(len(x))), rule, images)
    for outcome in robustness.attack_all(
        robustness.AGAINST_THE_RULE, victim, images, LABELS, 1
    ).values():
        scores = linear(outcome.images)[outcome.fooled]
        assert len(scores)
        assert (scores.gather(1, 1 - LABELS[outcome.fooled, None]) >= 0.55).all()


def test_no_attack_grades_itself(images):
    victim, labels = robustness.plain_victim(linear, images), torch.tensor([0, 0, 1, 0])
    claimed = torch.stack([images[2], images[1] * 1.01, images[0] + 2, images[3]])
    distances = robustness.checked(victim, images, labels, claimed, "linf").distances
    assert distances.tolist() == pytest.approx([0.2, math.inf, math.inf, 0])


def test_the_worst_case_is_taken_image_by_image():
    found = {"deepfool-l2": [1.0, 4.0, math.inf], "boundary": [math.inf, 2.0, math.inf]}
    outcomes = {
        name: robustness.AttackOutcome(None, torch.tensor(row)) for name, row in found.items()
    }
    rows = robustness.table_one(outcomes)
    assert [row.median_distance for row in rows] == [4.0, None, 2.0]
    assert rows[2].threshold_accuracy == pytest.approx(2 / 3)


def test_stickers_are_black_or_white_and_small():
    changed = stickers.stuck(torch.full((50, 3, 40, 40), 0.5), torch.rand(50, 4, 3))
    assert changed.unique().tolist() == [0, 0.5, 1]
    assert 0.05 < (changed != 0.5).float().mean((1, 2, 3)).max() <= 0.1001


def test_the_command(run, any_model, photos, tmp_path):
    options = ("--limit", 4, "--effort", 0.05, "--out", tmp_path / "attack.html")
    printed = json.loads(run("attack", any_model, photos, *options, "--json").stdout)
    assert {row["attack"] for row in printed["attacks"]} == {*NORMS, "worst-case"}
    page = (tmp_path / "attack.html").read_text(encoding="utf-8")
    assert "boundary (HopSkipJump)" in page
    worst = next(row for row in printed["attacks"] if row["attack"] == "worst-case")
    assert worst["success"] == 1
    assert len(printed["rules"]) == 5
    assert page.count("<article") >= 2  # before and after an attack


def test_no_attack_succeeds_inside_a_certified_radius(run, photos, tmp_path):
    model = partwise.train(photos, tmp_path / "m", recipe="certified", epochs=20)
    assert all(
        prediction.certified_radius > 0 for prediction in model.predict(shapes(2, seed=4)[0])
    )
    assert model.evaluate(photos).certified_accuracy["0.5"] > 0.5
    options = ("--limit", 8, "--effort", 0.2, "--out", tmp_path / "attack.html")
    printed = run("attack", tmp_path / "m", photos, *options, "--json").stdout
    assert json.loads(printed)["certificates_broken"] == 0
    assert "certified_radius" in run("predict", tmp_path / "m", photos / "test").stdout


@pytest.mark.parametrize("option", [("--limit", 0), ("--effort", "nan")])
def test_refusals(run, scratch_model, photos, option):
    with refused("bad_setting", option[0]):
        run("attack", scratch_model, photos, *option)


def test_foolbox_needs_no_git_program(monkeypatch):
    require_foolbox()
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("GIT_PYTHON_REFRESH")
    for name in [name for name in sys.modules if name.split(".")[0] in ("foolbox", "git")]:
        monkeypatch.delitem(sys.modules, name)
    assert require_foolbox().attacks.FGSM
    assert not sys.modules["git"].GIT_OK
