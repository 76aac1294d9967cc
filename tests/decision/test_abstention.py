import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import assert_mentions, refused, shapes, write_classes

import partwise
from partwise.core.outputs import Outputs
from partwise.decision.abstention import Abstention
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets


def world(count, seed, skill=0.25):
    """Scores, familiarity and labels of a model that is often wrong."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(3, size=count)
    scores = generator.normal(0.4, 0.1, (count, 3)) + skill * np.eye(3)[labels]
    return scores, generator.beta(8, 2, count), labels


def on_new_images(targets, count, seed=0):
    scores, familiar, labels = world(count, seed)
    decision, notices = SingleLabel(classes=("a", "b", "c"), targets=targets).fit(
        Outputs(scores, familiar), labels, np.arange(count), "held-out"
    )
    scores, familiar, labels = world(20_000, 999)
    return decision.metrics(Outputs(scores, familiar), labels), [found.message for found in notices]


@pytest.mark.parametrize(("asked", "expected"), [(None, 0.05), (0.3, 0.3), (0.01, 0.01), (0, 0)])
def test_the_rate_holds_on_new_images(asked, expected):
    metrics, warnings = on_new_images(Targets(reject_rate=asked), 5000)
    assert metrics.rejected_share == pytest.approx(expected, rel=0.3)
    assert metrics.accuracy_when_accepted >= metrics.accuracy
    assert not warnings


@pytest.mark.parametrize("reject_rate", [None, 0.05])
def test_by_default_an_answer_that_is_likelier_wrong_is_handed_over(reject_rate):
    scores, familiar, labels = world(2000, 0, skill=0.08)
    outputs, targets = Outputs(scores, familiar), Targets(reject_rate=reject_rate)
    decision, _ = SingleLabel(classes=("a", "b", "c"), targets=targets).fit(
        outputs, labels, np.arange(2000), "held-out"
    )
    accepted = decision.confidences(scores)[decision.reject_reasons(outputs) == ""]
    assert (accepted.min() >= 0.5) == (reject_rate is None)
    assert accepted.min() < 0.51


def test_an_unlikely_set_of_labels_is_handed_over_with_its_weakest_label():
    fitted = {"thresholds": (0.5,) * 3, "temperatures": (0.1,) * 3, "offsets": (0.0,) * 3}
    rule = Abstention(min_confidence=0.5)
    decision = MultiLabel(classes=("a", "b", "c"), abstention=rule, **fitted)
    scores = np.array([[0.6, 0.42, 0.62], [0.9, 0.42, 0.9]])
    assert decision.is_ambiguous(scores).tolist() == [True, False]
    assert decision.uncertain(scores).tolist() == [[False, True, False], [False] * 3]


def test_a_promised_error_holds_however_the_calibration_images_fall():
    runs = [on_new_images(Targets(max_error=0.03), 1500, seed) for seed in range(12)]
    assert all(not warnings and m.accuracy < 0.95 for m, warnings in runs)
    assert all(m.accuracy_when_accepted >= 0.97 for m, _ in runs)
    assert max(m.rejected_share for m, _ in runs) < 0.5


@pytest.mark.parametrize(
    ("targets", "needed"),
    [(Targets(max_error=0.01), "528"), (Targets(positive="a", min_recall=0.99), "299")],
)
def test_too_little_data_is_said_plainly(targets, needed):
    (warning,) = on_new_images(targets, 60)[1]
    assert f" {needed} " in warning


def test_a_rejected_image_keeps_its_label(any_model):
    model = partwise.load(any_model)
    noise = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
    for one in model.predict([*noise, np.full((28, 28), 255, np.uint8)]):
        assert one.rejected
        assert one.label in model.classes
    assert "Handed to a person" in model.explain(noise[0]).to_html()
    assert sum(one.rejected for one in model.predict(shapes(10, seed=5)[0])) < 15


def test_predict_and_evaluate_reject_the_same_images(any_model, photos):
    model = partwise.load(any_model)
    share = np.mean([one.rejected for one in model.predict(photos / "test")])
    assert model.evaluate(photos).rejected_share == pytest.approx(share)


def test_test_images_do_not_steer_the_rule():
    options = {"epochs": 6, "settings": {"width": 0.25}}
    one, other = (partwise.train(shapes(24), test=shapes(3, seed=s), **options) for s in (1, 2))
    assert one.info.model_id == other.info.model_id


def test_the_command_line(run, photos, tmp_path):
    options = ("--epochs", 6, "--set", "width=0.25", "--positive", "RING", "--min-recall", 0.9)
    trained = run("train", photos, "--out", tmp_path / "m", "--max-error", 0.01, *options)
    broken = [x for x in partwise.load(tmp_path / "m").info.caveats if x.kind == "broken_promise"]
    assert [trained.stderr.count(notice.message) for notice in broken] == [1, 1]
    assert_mentions(trained.stderr, "--max-error", "--min-recall")
    Image.new("L", (28, 28), 255).save(tmp_path / "blank.png")
    printed = run("predict", tmp_path / "m", tmp_path / "blank.png").stdout
    (row,) = csv.DictReader(io.StringIO(printed))
    assert (row["rejected"], row["reject_reason"]) == ("true", "unfamiliar")


def test_evaluate_reports_each_group(run, scratch_model, tmp_path):
    data = write_classes(tmp_path, *shapes(4, seed=3))
    options = ("--group-pattern", r"(\d)\.png")
    groups = json.loads(run("evaluate", scratch_model, data, *options, "--json").stdout)[
        "per_group"
    ]
    assert [one["images"] for one in groups.values()] == [2, 2, *[1] * 8]
    rows = run("evaluate", scratch_model, data, *options).stdout.splitlines()
    assert [row.split()[0] for row in rows[-len(groups) :]] == list(groups)


@pytest.mark.parametrize(
    ("options", "kind", "facts"),
    [
        ({"reject_rate": 5}, "bad_setting", ("reject_rate", "not 5")),
        ({"max_error": float("nan")}, "bad_setting", ("max_error", "nan")),
        ({"reject_rate": 0.1, "max_error": 0.1}, "bad_setting", ("reject_rate", "max_error")),
        ({"positive": "ring"}, "bad_setting", ("positive", "min_recall")),
        ({"positive": "dog", "min_recall": 0.9}, "unknown_class", ("'dog'",)),
    ],
)
def test_refusals(options, kind, facts):
    with refused(kind, *facts):
        partwise.train(shapes(3), **options)
