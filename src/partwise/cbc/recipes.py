"""Named recipes, and the rule that picks one for the data."""

import math
from dataclasses import fields
from typing import Any

from partwise.cbc.compatibility import require_compatible
from partwise.cbc.paper_recipes import ON_A_BACKBONE, PAPER_RECIPES
from partwise.cbc.settings import Recipe
from partwise.errors import InputError
from partwise.method import Facts, Wishes
from partwise.overrides import with_overrides

DEFAULT_BACKBONE = "facebook/dinov2-small"
BACKBONE_SIZE = (224, 224)
# Up to this side an image is small: it trains from scratch, and at its own size.
LARGEST_SMALL_SIDE = 64
SMALLEST_SIDE = 28
# Above this many images, one held-out split says enough and folds would only cost time.
MOST_IMAGES_FOR_FOLDS = 5000


def choose(facts: Facts, wishes: Wishes) -> Recipe:
    name = wishes.recipe or _default_name(facts, wishes)
    settings = _named(name, facts)
    if wishes.backbone == "none":
        if settings.get("backbone"):
            raise InputError(
                f"The recipe {name} needs a backbone. Leave out --recipe or --backbone none.",
                kind="bad_setting",
            )
    elif wishes.backbone is not None:
        if not settings.get("backbone"):
            raise InputError(
                f"The recipe {name} trains its own extractor. Leave out --recipe or --backbone.",
                kind="bad_setting",
            )
        settings["backbone"] = wishes.backbone
    if wishes.finetune:
        # A backbone that had seen every fold would make out-of-fold scores too good.
        held_out = min(0.15, 3000 / facts.images)
        settings |= {"finetune_blocks": 3, "folds": 1, "validation_share": held_out}
    own_size = BACKBONE_SIZE if settings.get("backbone") else _small_size(facts)
    settings["image_size"] = wishes.image_size or settings.get("image_size", own_size)
    recipe = with_overrides(Recipe(name=name, **settings), wishes.settings, SETTABLE)
    require_compatible(recipe, asked_for=wishes.settings.keys())
    return recipe


def scratch(facts: Facts) -> dict[str, Any]:
    """A Siamese CBC whose components are pictures, on a schedule of minutes."""
    return {
        "extractor": "deep",
        "width": 0.5 if facts.channels == 1 else 1.0,
        "pool_first": True,
        "component_start": "means",
        "reasoning_start": "identity",
        "loss": "smooth",
        "smooth_margin": 0.1,
        "balance": 0.5,
        # Few images need more passes, but not as many steps in all.
        "epochs": max(8, min(60, round(900 / math.sqrt(facts.images)))),
        "batch_size": 64 if facts.images > 5000 else 32,
        # Colour photographs stall at the rate that suits strokes and signs.
        "learning_rate": 0.01 if facts.channels == 1 else 0.003,
        "schedule": "one-cycle",
        "rotation": 10.0,
        "clean_finish": True,
        "validation_share": min(0.1, 3000 / facts.images),
        "baseline": "softmax",
    }


def patches(facts: Facts) -> dict[str, Any]:
    """A few local components for each class, in a frozen backbone's whitened features."""
    # Many rivals call for more parts and larger steps; against few, those only overfit.
    many_rivals = facts.classes > 10
    return {
        **ON_A_BACKBONE,
        "backbone": DEFAULT_BACKBONE,
        "whiten": True,
        "components_per_class": 6 if many_rivals else 4,
        "component_size": 1,
        "component_start": "contrast",
        "detection": "sigmoid-cosine",
        "fine_boxes": True,
        "pooling": "global",
        "reasoning_start": "identity",
        "max_per_class": 10,
        "loss": "smooth",
        "temperature": 0.11,
        "balance": 1.0,
        "repulsion": 10.0,
        "epochs": 14,
        "batch_size": max(4, min(64, facts.images // 20)),
        "learning_rate": 0.015 if many_rivals else 0.01,
        "schedule": "cosine",
        "patch_dropout": "auto",
        "clean_finish": True,
        "folds": 4 if facts.images <= MOST_IMAGES_FOR_FOLDS else 1,
        "validation_share": min(0.1, 3000 / facts.images),
    }


def certified(facts: Facts) -> dict[str, Any]:
    """No extractor, and distances to components, so that each prediction has a proven radius."""
    return {
        "extractor": "identity",
        "detection": "squared-distance",
        "components_per_class": 8,
        "stacks": 4,
        "component_start": "samples",
        "reasoning_start": "identity",
        "margins": (0.07,),
        "epochs": max(10, min(60, round(2400 / math.sqrt(facts.images)))),
        "batch_size": 128 if facts.images > 5000 else 32,
        "learning_rate": 0.02,
        "schedule": "one-cycle",
        "shift": 0.0,
        "rotation": 0.0,
        "validation_share": min(0.1, 3000 / facts.images),
        "baseline": "glvq",
    }


AUTOMATIC = {"scratch": scratch, "patches": patches, "certified": certified}
SETTABLE = tuple(
    field.name for field in fields(Recipe) if field.name not in ("name", "image_size", "backbone")
)


def _default_name(facts: Facts, wishes: Wishes) -> str:
    if wishes.backbone is not None:
        return "scratch" if wishes.backbone == "none" else "patches"
    is_small = max(facts.height, facts.width) <= LARGEST_SMALL_SIDE
    return "scratch" if is_small and not wishes.finetune else "patches"


def _named(name: str, facts: Facts) -> dict[str, Any]:
    if name in AUTOMATIC:
        return AUTOMATIC[name](facts)
    if name in PAPER_RECIPES:
        return dict(PAPER_RECIPES[name])
    known = ", ".join([*AUTOMATIC, *PAPER_RECIPES])
    raise InputError(f"There is no recipe '{name}'. There are: {known}.", kind="bad_setting")


def _small_size(facts: Facts) -> tuple[int, int]:
    shrink = min(1, LARGEST_SMALL_SIDE / max(facts.height, facts.width))
    height, width = (max(SMALLEST_SIDE, round(s * shrink)) for s in (facts.height, facts.width))
    return height, width
