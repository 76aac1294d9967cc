"""Advice names only options that the model takes, and that the run hasn't had."""

import re
from dataclasses import replace

import pytest

from partwise.core.method import DataProfile, RecipeOptions, Task
from partwise.core.views import View
from partwise.core.wording import as_flag, spelled
from partwise.decision.targets import Targets
from partwise.methods import method_named
from partwise.training.plan import Plan
from partwise.training.remedies import Remedies

LARGER, ON_A_BACKBONE = View("b", 12, (448, 448)), View("b", 12, (112, 112))


def remedies(side=640, method="cbc", *, classes=2, tried=(), parent=None, tiled=False, **asked):
    profile = DataProfile(200, classes, side, side, 3, has_normal_class=classes == 1)
    options = replace(RecipeOptions(None, None, None, {}), **asked)
    recipe = method_named(method).choose_recipe(profile, options)
    task = Task(tuple("abc"[:classes]), recipe.image_size, (8, 4, 4), bool(recipe.backbone))
    return Remedies(Plan(method, recipe, replace(task, is_tiled=tiled), 0, parent), profile, tried)


def flags(advise, *arguments):
    with spelled(as_flag):
        return " ".join(re.findall(r"--([\w-]+)", advise(*arguments)))


@pytest.mark.parametrize(
    ("run", "advised"),
    [
        ({}, "image-size finetune epochs"),
        ({"side": 224}, "finetune epochs"),
        ({"tried": [LARGER]}, "finetune epochs"),
        ({"finetune": True}, "image-size epochs"),
        ({"settings": {"epochs": 50}}, "image-size finetune"),
        ({"recipe": "parts"}, "image-size epochs"),
        ({"tiled": True}, "epochs"),
        ({"parent": "abc"}, "from image-size finetune epochs"),
        ({"method": "icaps"}, "image-size"),
        ({"method": "icaps", "side": 28}, "backbone epochs"),
        ({"side": 28}, "backbone epochs"),
        ({"side": 28, "tried": [ON_A_BACKBONE]}, "epochs"),
        ({"side": 28, "recipe": "certified"}, "epochs"),
        ({"classes": 1}, "image-size"),
    ],
)
def test_for_poor_accuracy(run, advised):
    assert flags(remedies(**run).for_poor_accuracy) == advised


def test_too_few_epochs_are_raised_to_the_usual_number():
    assert "epochs=14" in remedies(settings={"epochs": 1}).for_poor_accuracy()


@pytest.mark.parametrize(
    ("run", "trailing", "collapsed"),
    [
        ({}, "epochs set", "epochs set"),
        ({"settings": {"epochs": 50, "components_per_class": 20}}, "", "set"),
        ({"recipe": "parts"}, "epochs", "epochs set"),
        ({"method": "icaps"}, "", ""),
    ],
)
def test_for_a_model_that_learned_badly(run, trailing, collapsed):
    found = remedies(**run)
    assert (flags(found.for_trailing_the_baseline), flags(found.for_collapse)) == (
        trailing,
        collapsed,
    )


def test_missed_defects_name_the_target_that_set_the_threshold():
    advise = remedies(224, classes=1).for_missed_defects
    assert flags(advise, Targets(false_alarms=0.05)) == "false-alarms"
    assert flags(advise, Targets(miss_cost=5)) == "miss-cost"


def test_whoever_trained_with_defects_is_told_to_add_more():
    without, with_some = (remedies(classes=n).for_missed_defects(Targets()) for n in (1, 2))
    assert ("some defects" in without, "more defects" in with_some) == (True, True)
