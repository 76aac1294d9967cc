"""What a new run takes from the earlier model before any image is read: its view and its rule."""

from dataclasses import replace
from typing import Any

from partwise.backbones.encoder import Encoder
from partwise.core.arguments import argument
from partwise.core.errors import InputError, bad_setting
from partwise.core.method import RecipeOptions
from partwise.core.seeding import seeded
from partwise.core.settings import with_overrides
from partwise.data.names import casefold
from partwise.decision.base import Policy
from partwise.methods.anomaly.classifier import restore_classifier
from partwise.store.bundle import ModelBundle
from partwise.training.plan import Plan, Planner
from partwise.training.rule import Rule

FOLLOW_THE_DATA = ("epochs", "batch_size", "learning_rate")
PART_OF_THE_VIEW = ("name", "backbone", "image_size", "depth", "whiten", "finetune_blocks")


def require_same_view(
    parent: ModelBundle, method: str, options: RecipeOptions, value_range: object
) -> None:
    asked = {
        "method": method not in ("cbc", parent.config.method),
        "recipe": options.recipe,
        "backbone": options.backbone,
        "image_size": options.image_size,
        "finetune": options.finetune,
        "value_range": value_range,
    }
    names = [argument(name) for name, value in asked.items() if value]
    if names := names + [key for key in options.settings if key in PART_OF_THE_VIEW]:
        raise bad_setting(
            f"With {argument('from_model')}, a model sees its images as that one did. Leave out "
            f"{' and '.join(names)}, or train afresh."
        )


def inherited_rule(parent: ModelBundle, given: Rule, classes: tuple[str, ...]) -> Rule:
    """Each part of the rule is the parent's, unless it was given or its class is gone."""
    config, alarm = parent.config, parent.config.alarm
    policy = config.rejection.policy if config.rejection else Policy()
    index = policy.positive if alarm is None or alarm.positive is None else alarm.positive
    positive = None if index is None else config.classes[index]
    if casefold(positive or "") not in map(casefold, classes):
        positive = None
    rule, positive = given, given.positive or positive
    if (given.reject_rate, given.max_error) == (None, None):
        rule = rule._replace(reject_rate=policy.reject_rate, max_error=policy.max_error)
    if given.min_recall is None and positive:
        rule = rule._replace(min_recall=policy.min_recall)
    if (
        alarm
        and (given.false_alarms, given.miss_cost) == (None, None)
        and (positive or alarm.normal is not None)
    ):
        rule = rule._replace(false_alarms=alarm.false_alarms, miss_cost=alarm.miss_cost)
    return rule._replace(positive=positive)


def inherited_plan(
    parent: ModelBundle, planner: Planner, *, has_normal: bool
) -> tuple[Plan, Encoder]:
    config, recipe = parent.config, parent.recipe
    if has_normal and parent.backbone is None:
        raise bad_setting(
            "Unusual regions are found in a pretrained backbone's features, and that model has "
            f"none. Leave out {argument('from_model')}."
        )
    settable = [key for key in config.settings if key not in PART_OF_THE_VIEW]
    recipe = with_overrides(recipe, planner.options.settings, settable)
    recipe = replace(recipe, **_following(parent, planner))  # type: ignore[type-var]
    try:
        restore_classifier(parent.method, recipe, config.task, parent.weights)
    except (InputError, KeyError, RuntimeError, ValueError) as error:
        raise bad_setting(
            f"That model's weights don't fit these {argument('settings')}. Leave out those that "
            "change the network, or train afresh."
        ) from error
    task = replace(config.task, classes=planner.classes)
    plan = Plan(config.method, recipe, task, planner.seed, config.model_id)
    if plan.has_multiple_classes:
        with seeded():
            plan.learner()
    return plan, parent.engine.encoder


def _following(parent: ModelBundle, planner: Planner) -> dict[str, Any]:
    """The settings that were chosen from the data's size, chosen again."""
    config, now = parent.config, planner.profile
    held_out = config.calibration.images if config.calibration.fitted_on == "held-out" else 0
    options = RecipeOptions(config.settings["name"], None, config.task.image_size, {})
    trained, classes = config.provenance.training_images, len(config.train_classes)
    # The held-out images were counted unless they came as a split of their own.
    profiles = [replace(now, images=trained + more, classes=classes) for more in (0, held_out)]
    *former, present = (vars(parent.method.choose_recipe(one, options)) for one in (*profiles, now))
    chosen = {
        key: present[key]
        for key in FOLLOW_THE_DATA
        if any(one[key] == config.settings[key] for one in former)
    }
    if not config.parts and now.classes > 1:  # Only components need whitened features.
        chosen["whiten"] = present["whiten"]
    return {key: value for key, value in chosen.items() if key not in planner.options.settings}
