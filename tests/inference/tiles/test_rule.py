from dataclasses import replace

import numpy as np
import pytest

from partwise.core.outputs import Outputs
from partwise.decision.abstention import Abstention
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.tiles.grid import TileGrid
from partwise.inference.tiles.results import Region
from partwise.inference.tiles.rule import WholeImageRule, area_shares

# Scores of the first and the second class. A gap below 0.1 is rejected.
FIRST, WEAK_FIRST, UNSURE_FIRST = (0.9, 0.1), (0.7, 0.3), (0.52, 0.48)
SECOND, WEAK_SECOND, UNSURE_SECOND = (0.1, 0.9), (0.3, 0.7), (0.48, 0.52)


def postprocessor(*classes, positive=None, kind=SingleLabel, **fields):
    rule, targets = Abstention(min_gap=0.1), Targets(positive=positive)
    decision = kind(classes=classes, targets=targets, abstention=rule, **fields)
    return Postprocessor(model_id="", parts=(), decision=decision)


def regions_of(model, grid, scores):
    outputs = (Outputs(np.array([row]), np.ones(1)) for row in scores)
    return [
        Region(**vars(model.prediction(None, output)), box=box)
        for output, box in zip(outputs, grid.boxes, strict=True)
    ]


def verdict(model, scores):
    regions = regions_of(model, grid := TileGrid((10 * len(scores), 10), 10), scores)
    ranking, summary, changes = WholeImageRule.of(model.decision, None).verdict(
        regions, area_shares(regions, grid)
    )
    return replace(regions[ranking[0]], **changes), ranking[0], summary


@pytest.mark.parametrize(
    ("scores", "deciding", "reason", "words"),
    [
        ([*[FIRST] * 15, WEAK_SECOND], 15, None, "“malignant” in 1 of 16 regions, and one is"),
        ([UNSURE_SECOND, WEAK_SECOND, SECOND, FIRST], 2, None, "“malignant” in 3 of 4"),
        ([FIRST, UNSURE_FIRST, UNSURE_SECOND], 2, "ambiguous", "isn't sure of it"),
        ([FIRST, UNSURE_FIRST, WEAK_FIRST], 1, "ambiguous", "“benign” in 3 of 3 regions, but"),
        ([FIRST, WEAK_FIRST, FIRST], 1, None, "“benign” in 3 of 3 regions."),
    ],
)
def test_one_bad_region_decides_and_one_doubt_is_handed_over(scores, deciding, reason, words):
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
    assert WholeImageRule.of(model.decision, normal).bad == bad


def test_a_normal_class_that_is_taken_from_its_name_is_announced(logged):
    WholeImageRule.of(postprocessor("good", "bad").decision, None)
    assert "Taking 'good' as the normal class" in logged.text


def test_an_overlap_counts_once_in_the_shares():
    grid = TileGrid((25, 10), 10)  # Tiles start at 0, 10 and 15.
    regions = regions_of(postprocessor("a", "b"), grid, [FIRST, FIRST, SECOND])
    assert area_shares(regions, grid) == {"a": 17 / 25, "b": 8 / 25}
    assert area_shares(regions[1:], grid) == {"a": 7 / 15, "b": 8 / 15}
