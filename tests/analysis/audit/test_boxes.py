import numpy as np
import pytest
import torch

from partwise.analysis.audit import faithfulness, pointing
from partwise.analysis.audit.boxes import Boxed, other_defects
from partwise.analysis.audit.checks.answers import MORE_IMAGES
from partwise.analysis.audit.checks.reasons import check_hiding, check_pointing
from partwise.analysis.audit.filling import NormalPatches, mean_colour
from partwise.analysis.audit.objects import boxless_classes, classes_without_object
from partwise.backbones.grid import Grid
from partwise.core.examples import Examples
from partwise.decision.single_label import SingleLabel

SPOT, ELSEWHERE = (0.2, 0.2, 0.4, 0.4), (0.7, 0.7, 0.9, 0.9)
CLASSES = ("crack", "good")
PIXELS = torch.zeros(2, 1, 20, 20)  # A cracked part and a good one.
PIXELS[0, :, 4:8, 4:8] = 1


def sees_the_spot(images):
    spot = images[:, 0, 4:8, 4:8].mean((1, 2))
    return torch.stack([spot, torch.full_like(spot, 0.2)], 1)


def boxed(row, *regions):
    """Each part is labelled as what it is, against the other class."""
    scores = sees_the_spot(PIXELS)[row].numpy()
    return Boxed(row, row, 1 - row, scores, list(regions), [(row, region) for region in regions])


def hidden(images, unjudged=()):
    def rescore(_image, _rows, versions):
        return sees_the_spot(versions[:, 0])

    examples = Examples(PIXELS, PIXELS, None, np.arange(2), torch.arange(2))
    decision = SingleLabel(classes=CLASSES)
    occlusions = faithfulness.hide_boxes(rescore, examples, images, decision, mean_colour)
    return faithfulness.measure_faithfulness(occlusions, CLASSES, unjudged)


@pytest.mark.parametrize(("box", "passed"), [(SPOT, True), (ELSEWHERE, False)])
def test_wrong_boxes_fail(box, passed):
    found = hidden([boxed(0, box)] * 60)
    assert found.passed is passed
    assert found.evidence_drop == pytest.approx(0.96 / 0.8 if passed else 0)
    assert 0 < found.random_drop < 0.2


def test_good_parts_do_not_drown_a_rare_class():
    images = faithfulness.sample_by_label([boxed(0, SPOT)] * 9 + [boxed(1, ELSEWHERE)] * 500)
    found = hidden(images, unjudged=["good"])
    assert [(drops.images, drops.passed) for drops in found.per_class.values()] == [
        (9, True),
        (20, None),
    ]
    assert found.passed
    assert next(check_hiding(found, CLASSES)).verdict == "pass"
    (check,) = check_hiding(hidden(images), CLASSES)
    assert check.verdict == "concerns"
    assert check.message.index("'good'") < check.message.index("'crack'")  # The weak ones first.


def test_boxes_of_a_few_answers_are_unproven():
    (check,) = check_hiding(hidden([boxed(0, SPOT)] * 3), ["crack"])
    assert check.verdict == "concerns"


@pytest.mark.parametrize(
    ("classes", "masked", "boxless", "without_object"),
    [
        (("crack", "good"), [], [], {"good"}),
        (("crack", "hole", "free"), ["crack"], [], {"free"}),
        (("Riss", "i.O."), ["Riss"], [], {"i.O."}),
        (("Riss", "Loch", "i.O."), [], ["i.O."], {"i.O."}),
        (("crack", "good"), [], ["crack"], {"good"}),
        (("cat", "dog", "fox"), ["cat"], ["cat"], set()),
        (("cat", "dog", "fox"), [], ["cat", "dog"], set()),
    ],
)
def test_good_parts_are_known_under_any_name(classes, masked, boxless, without_object):
    decision = SingleLabel(classes=classes)
    assert classes_without_object(decision, classes, masked, boxless) == without_object


def test_more_images_are_not_advised_for_a_class_that_gets_no_boxes():
    answers = [boxed(0)] * 30 + [boxed(0, SPOT)] * 2 + [boxed(1)] * 4
    assert boxless_classes(answers, CLASSES) == ["crack"]
    (check,) = check_hiding(hidden([boxed(0, SPOT)] * 2), ["crack"], ["crack"])
    assert check.verdict == "concerns"
    assert MORE_IMAGES not in check.remedy


@pytest.mark.parametrize("box", [SPOT, (0, 0.8, 0.2, 1)])
def test_a_box_is_mended_from_another_part_that_lies_elsewhere_in_other_light(box):
    surface = torch.rand(3, 50, 70) / 2
    part, other = surface[:, :40, 4:64], surface[:, 1:41, :60] + 0.1
    cracked = mean_colour(part, [box], 0)
    donors = torch.stack([cracked, torch.rand_like(part), other])
    fill = NormalPatches(donors, np.arange(3), clusters=np.arange(3))
    assert torch.allclose(fill(cracked, [box], 0), part, atol=1e-5)


def test_each_further_defect_gets_one_box():
    heat = np.zeros((10, 10))
    heat[2:4, 2:4], heat[7:9, 7:9], heat[8, 1] = 1, 1, 0.7  # At SPOT, at ELSEWHERE, and only warm.
    grid = Grid(image=(100, 100), stride=(10, 10), window=(10, 10), box=(20, 20))
    assert other_defects(heat, grid, [SPOT]) == [pytest.approx(ELSEWHERE)]
    assert other_defects(heat, grid, [(0.6, 0.0, 0.8, 0.2), SPOT]) == []  # The top box is on none.


def pointed(mask, *images):
    return pointing.measure_pointing(
        [pointing.aim(image, mask, (10, 10)) for image in images], CLASSES
    )


def test_no_box_is_a_miss():
    mask = np.zeros((10, 40), bool)
    mask[2:4, 8:16] = True
    found = pointed(mask, boxed(0, SPOT), boxed(0, ELSEWHERE), boxed(0))
    assert (found.images, found.share, found.chance) == pytest.approx((3, 1 / 3, 0.04))


@pytest.mark.parametrize(
    ("column", "centred", "near", "verdict"),
    [(30, 1, 1, "pass"), (34, 0, 1, "pass"), (39, 0, 0, "pass"), (40, 0, 0, "fail")],
)
def test_a_box_may_hold_a_hairline_off_its_centre(column, centred, near, verdict):
    mask = np.zeros((50, 100), bool)
    mask[:, column] = True
    found = pointed(mask, *[boxed(0, SPOT)] * 22)
    crack = found.per_class["crack"]
    assert (crack.share, crack.near.share) == (centred, near)
    assert crack.overlap.images == (22 if verdict == "pass" else 0)
    assert next(check_pointing(found, ["crack"])).verdict == verdict


def test_overlap_by_chance_tries_every_place():
    mask = np.random.default_rng(0).random((25, 30)) < 0.02
    places = [mask[y : y + 5, x : x + 6].any() for y in range(21) for x in range(25)]
    assert pointed(mask, boxed(0, SPOT)).overlap_chance == pytest.approx(np.mean(places))
