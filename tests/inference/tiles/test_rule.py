from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import norm
from support import assert_mentions

from partwise.core.outputs import Outputs
from partwise.core.tile_grid import TileGrid
from partwise.decision.abstention import Abstention
from partwise.decision.anomaly import Anomaly
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.tiles.results import Region
from partwise.inference.tiles.rule import WholeImageRule, area_shares
from partwise.methods.anomaly.network import Scoring

# Scores of the first and the second class. A gap below 0.1 is rejected.
FIRST, WEAK_FIRST, UNSURE_FIRST = (0.9, 0.1), (0.7, 0.3), (0.52, 0.48)
SECOND, WEAK_SECOND, UNSURE_SECOND = (0.1, 0.9), (0.3, 0.7), (0.48, 0.52)


def postprocessor(*classes, positive=None, kind=SingleLabel, **fields):
    rule, targets = Abstention(min_gap=0.1), Targets(positive=positive)
    decision = kind(classes=classes, targets=targets, abstention=rule, **fields)
    return Postprocessor(model_id="", parts=(), decision=decision)


def regions_of(model, grid, scores, familiarity=None):
    familiarity = np.ones(len(scores)) if familiarity is None else familiarity
    outputs = Outputs(np.array(scores), np.array(familiarity))
    return [
        Region(**vars(model.prediction(None, outputs[row : row + 1])), box=box)
        for row, box in enumerate(grid.boxes)
    ]


def judged(model, regions, rate=None):
    shares = area_shares(regions, TileGrid((10 * len(regions), 10), 10))
    answer = WholeImageRule.of(model.decision, None, rate).verdict(regions, shares)
    return replace(regions[answer.ranking[0]], **answer.changes), answer


def strip(model, scores, familiarity=None):
    return regions_of(model, TileGrid((10 * len(scores), 10), 10), scores, familiarity)


def verdict(model, scores):
    whole, answer = judged(model, strip(model, scores))
    return whole, answer.ranking[0], answer.summary


def tissue(log_odds):
    """The scores of benign and malignant."""
    return expit(np.multiply.outer(log_odds, [-0.5, 0.5]))


@pytest.fixture(scope="module")
def fitted():
    """Its benign images have log odds of -2 ± 1, so about one in fifty looks malignant."""
    labels, spread = np.arange(400) % 2, norm.ppf((np.arange(400) // 2 + 0.5) / 200)
    familiarity = np.random.default_rng(0).normal(0.8, 0.03, 400)
    outputs = Outputs(tissue(spread + np.where(labels, 4, -2)), familiarity)
    unfitted = SingleLabel(classes=("benign", "malignant"), targets=Targets(reject_rate=0.01))
    decision, _ = unfitted.fit(outputs, labels, np.arange(400), "held-out")
    decision = replace(decision, abstention=replace(decision.abstention, min_score=0))
    return Postprocessor(model_id="", parts=(), decision=decision)


@pytest.mark.parametrize("tiles", [12, 300])
def test_good_images_keep_to_the_rate_at_any_size(fitted, tiles):
    generator = np.random.default_rng(0)
    scores, familiarity = tissue(generator.normal(-2, 1, 1500)), generator.normal(0.8, 0.03, 1500)
    pool, grid = strip(fitted, scores, familiarity), TileGrid((10 * tiles, 10), 10)
    images = [
        [replace(pool[index], box=box) for index, box in zip(draw, grid.boxes, strict=True)]
        for draw in generator.choice(len(pool), (60, tiles))
    ]
    wholes = [judged(fitted, regions)[0] for regions in images]
    assert sum(whole.label == "malignant" for whole in wholes) <= 6
    assert sum(whole.rejected for whole in wholes) <= 9
    assert sum(judged(fitted, regions, 1)[0].label == "malignant" for regions in images) > 6


@pytest.mark.parametrize(
    ("log_odds", "label", "discounted"),
    [
        ([1], "malignant", 0),
        ([1, *[-2] * 99], "benign", 1),
        ([*[1] * 20, *[-2] * 80], "malignant", 0),
        ([8, 0.5, *[-2] * 98], "malignant", 1),
    ],
)
def test_one_region_must_stand_out_further_than_each_of_many(fitted, log_odds, label, discounted):
    whole, answer = judged(fitted, strip(fitted, tissue(log_odds)))
    assert (whole.label, whole.rejected) == (label, False)
    assert answer.discounted.count(("malignant",)) == discounted
    assert ("Not counted" in answer.summary) == bool(discounted)
    assert (answer.p_value <= 0.05) == (label == "malignant")
    assert not any(answer.discounted[index] for index in np.flatnonzero(answer.causes))


def test_regions_that_were_handed_over_count_for_no_class(fitted):
    regions = strip(fitted, tissue([*[6] * 27, 0.4, 0.4, -2]), [*[0.1] * 27, *[0.8] * 3])
    whole, answer = judged(fitted, regions)
    assert (whole.rejected, whole.reject_reason) == (True, "unfamiliar")
    assert answer.summary.startswith("Found “benign” in 1 of 30 regions.")
    assert answer.summary.endswith("unsure of 27 of 30 regions.")
    shares = area_shares(regions, TileGrid((300, 10), 10))
    assert shares == {"benign": 1 / 30, "malignant": 2 / 30}


@pytest.mark.parametrize(
    ("odd", "is_handed_over"), [([0.7], False), ([0.7] * 30, True), ([0.1], True)]
)
def test_doubts_hand_an_image_over_if_they_are_many_or_extreme(fitted, odd, is_handed_over):
    regions = strip(fitted, tissue([-2] * 100), [*odd, *[0.8] * (100 - len(odd))])
    assert regions[0].rejected
    whole, _ = judged(fitted, regions)
    assert (whole.label, whole.rejected) == ("benign", is_handed_over)


@pytest.mark.parametrize(
    ("detection", "familiarity", "reason"), [(1, 0.8, None), (0.9, 0.1, "unfamiliar")]
)
def test_a_gross_defect_never_passes_under_a_strict_threshold(detection, familiarity, reason):
    scoring = Scoring.of(np.array([False, True]), np.array([0.5, 0]), (0, 0), weight=1)

    def scores(detections):
        return scoring(torch.zeros(len(detections), 1), torch.tensor(detections).float()).numpy()

    spread = norm.ppf((np.arange(100) + 0.5) / 100)
    decision, _ = Anomaly(
        classes=("good", "unusual"),
        targets=Targets(normal="good", false_alarms=0.001, reject_rate=0),
        unusualness_range=scoring.unusualness_range(),
    ).fit(
        Outputs(scores(expit(spread / 2 - 0.8)), 0.8 + spread / 50),
        *(np.zeros(100, int), np.arange(100), "held-out"),
    )
    model = Postprocessor(model_id="", parts=(), decision=decision)
    whole, _ = judged(
        model, strip(model, scores([detection] + [0.3] * 199), [familiarity] + [0.8] * 199)
    )
    assert (whole.label, whole.reject_reason) == ("unusual", reason)


def test_an_image_with_no_good_region_never_passes(fitted):
    whole, _ = judged(fitted, strip(fitted, tissue([0.5, 0.5])), rate=0.001)
    assert (whole.label, whole.rejected) == ("malignant", True)


def test_an_image_that_is_handed_over_whole_keeps_its_commonest_guess():
    whole, _, _ = verdict(postprocessor("a", "b"), [UNSURE_FIRST, UNSURE_SECOND, UNSURE_SECOND])
    assert (whole.label, whole.reject_reason) == ("b", "ambiguous")


def test_each_of_several_labels_must_stand_out():
    generator = np.random.default_rng(0)
    labels = generator.random((400, 2)) < 0.3
    outputs = Outputs(expit(generator.normal(np.where(labels, 2, -2))), np.ones(400))
    unfitted = MultiLabel(classes=("dent", "rust"), targets=Targets(reject_rate=0))
    decision, _ = unfitted.fit(outputs, labels, np.arange(400), "held-out")
    model = Postprocessor(model_id="", parts=(), decision=decision)
    whole, answer = judged(model, strip(model, expit([(0.7, 9), *[(-2, -2)] * 99])))
    assert (whole.label, whole.rejected, answer.discounted[0]) == ("rust", False, ("dent",))
    assert whole.probabilities["dent"] < 0.5 < whole.probabilities["rust"]


def test_a_model_that_knows_no_good_scores_says_that_errors_add_up(fitted):
    (warning,) = WholeImageRule.of(postprocessor("good", "bad").decision, None).warnings
    assert warning.kind == "errors_add_up"
    assert not WholeImageRule.of(fitted.decision, None).warnings


@pytest.mark.parametrize(
    ("scores", "deciding", "reason", "words"),
    [
        ([*[FIRST] * 15, WEAK_SECOND], 15, None, "“malignant” in 1 of 16 regions."),
        ([UNSURE_SECOND, WEAK_SECOND, SECOND, FIRST], 2, None, "“malignant” in 2 of 4"),
        ([FIRST, UNSURE_FIRST, UNSURE_SECOND], 2, "ambiguous", "unsure of 2 of 3"),
        ([FIRST, UNSURE_FIRST, WEAK_FIRST], 1, "ambiguous", "“benign” in 2 of 3 regions. The"),
        ([FIRST, WEAK_FIRST, FIRST], 1, None, "“benign” in 3 of 3 regions."),
    ],
)
def test_without_good_scores_every_bad_region_and_doubt_counts(scores, deciding, reason, words):
    whole, index, summary = verdict(postprocessor("benign", "malignant"), scores)
    assert (index, whole.reject_reason) == (deciding, reason)
    assert words in summary


def test_without_a_normal_class_one_other_region_hands_the_image_over():
    whole, index, _ = verdict(postprocessor("a", "b"), [SECOND, FIRST, WEAK_SECOND])
    assert (index, whole.rejected, whole.reject_reason) == (2, True, "mixed")
    assert not verdict(postprocessor("a", "b"), [SECOND, SECOND])[0].rejected


@pytest.mark.parametrize(
    ("scores", "label", "uncertain", "words"),
    [
        ([(0.1, 0.1), FIRST, SECOND, SECOND], "dent|rust", (), "“rust” in 2, “dent” in 1 of 4"),
        ([FIRST, (0.48, 0.1)], "dent", (), "“dent” in 1 of 2"),
        ([FIRST, (0.1, 0.48)], "dent", ("rust",), "“dent” in 1 of 2"),
        ([(0.1, 0.1)] * 2, "none", (), "no label in any of 2"),
    ],
)
def test_with_several_labels_the_whole_has_those_of_all_regions(scores, label, uncertain, words):
    model = postprocessor(
        "dent", "rust", kind=MultiLabel, thresholds=(0.5, 0.5), temperatures=(1, 1), offsets=(0, 0)
    )
    whole, _, summary = verdict(model, scores)
    assert (whole.label, whole.uncertain, whole.rejected) == (label, uncertain, bool(uncertain))
    assert whole.labels == tuple(name for name, p in whole.probabilities.items() if p >= 0.5)
    assert words in summary


@pytest.mark.parametrize(
    ("model", "normal", "bad"),
    [
        (postprocessor("OK", "dent", "rust"), None, {"dent", "rust"}),
        (postprocessor("no_tumor", "tumor"), None, {"tumor"}),
        (postprocessor("abnormal", "not ok"), None, set()),
        (postprocessor("benign", "normal", "malignant"), None, set()),
        (postprocessor("ok", "dent", "rust", positive="rust"), None, {"rust"}),
        (postprocessor("ok", "dent", "rust", positive="rust"), "dent", {"ok", "rust"}),
    ],
)
def test_which_classes_are_bad(model, normal, bad):
    assert set(WholeImageRule.of(model.decision, normal).bad) == bad


def test_a_normal_class_that_is_taken_from_its_name_is_announced(logged):
    WholeImageRule.of(postprocessor("good", "bad").decision, None)
    assert_mentions(logged.text, "'good'", "`normal`")


def test_an_overlap_counts_once_in_the_shares():
    grid = TileGrid((25, 10), 10)  # Tiles start at 0, 10 and 15.
    regions = regions_of(postprocessor("a", "b"), grid, [FIRST, FIRST, SECOND])
    assert area_shares(regions, grid) == {"a": 17 / 25, "b": 8 / 25}
    assert area_shares(regions[1:], grid) == {"a": 7 / 15, "b": 8 / 15}
