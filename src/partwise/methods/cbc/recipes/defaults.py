"""Named recipes, and the rule that picks one for the data."""

import math
from dataclasses import fields
from typing import Any

from partwise.backbones.sizes import DEFAULT_BACKBONE, usual_size
from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.method import DataProfile, RecipeOptions
from partwise.core.settings import with_overrides
from partwise.methods.cbc.recipes.compatibility import require_compatible
from partwise.methods.cbc.recipes.paper import ON_A_BACKBONE, PAPER_RECIPES, paper_recipe
from partwise.methods.cbc.recipes.settings import Recipe

PAPER_SIZE = (224, 224)
# Up to this side an image is small: it may train from scratch, and then at its own size.
LARGEST_SMALL_SIDE = 64
SMALLEST_SIDE = 28
# Above this many images, one held-out split says enough and folds would only cost time.
MOST_IMAGES_FOR_FOLDS = 5000


def choose(profile: DataProfile, options: RecipeOptions) -> Recipe:
    name = options.recipe or _default_name(profile, options)
    settings = _named(name, profile)
    if options.backbone == "none":
        if settings.get("backbone"):
            raise bad_setting(
                f"The recipe {name} needs a backbone. Leave out {argument('recipe')} or "
                f"{argument('backbone', 'none')}."
            )
    elif options.backbone is not None:
        if not settings.get("backbone"):
            raise bad_setting(
                f"The recipe {name} trains its own extractor. Leave out {argument('recipe')} or "
                f"{argument('backbone')}."
            )
        settings["backbone"] = options.backbone
    if options.finetune:
        # A backbone that had seen every fold would make out-of-fold scores too good.
        held_out = min(0.15, 3000 / profile.images)
        settings |= {"finetune_blocks": 3, "folds": 1, "validation_share": held_out}
    own_size = PAPER_SIZE if settings.get("backbone") else _small_size(profile)
    settings["image_size"] = options.image_size or settings.get("image_size", own_size)
    recipe = with_overrides(Recipe(name=name, **settings), options.settings, SETTABLE)
    require_compatible(recipe, asked_for=options.settings.keys())
    return recipe


def scratch(profile: DataProfile) -> dict[str, Any]:
    """A Siamese CBC whose components are pictures, on a schedule of minutes."""
    return {
        "extractor": "deep",
        "width": 0.5 if profile.channels == 1 else 1.0,
        "pool_first": True,
        "component_start": "means",
        "reasoning_start": "identity",
        "loss": "smooth",
        "smooth_margin": 0.1,
        "balance": 0.5,
        # Few images need more passes, but not as many steps in all.
        "epochs": max(8, min(60, round(900 / math.sqrt(profile.images)))),
        "batch_size": 64 if profile.images > 5000 else 32,
        # Colour photographs stall at the rate that suits strokes and signs.
        "learning_rate": 0.01 if profile.channels == 1 else 0.003,
        "schedule": "one-cycle",
        "rotation": 10.0,
        "clean_finish": True,
        "validation_share": min(0.1, 3000 / profile.images),
        "baseline": "softmax",
    }


def patches(profile: DataProfile) -> dict[str, Any]:
    """A few local components for each class, in a frozen backbone's whitened features."""
    # Many rivals call for larger steps; against few, those only overfit.
    many_rivals = profile.classes > 10
    return {
        **ON_A_BACKBONE,
        "backbone": DEFAULT_BACKBONE,
        "image_size": usual_size((profile.height, profile.width)),
        "whiten": True,
        # Few images would overfit more components, and many have more to show than six can.
        "components_per_class": 10 if profile.images >= 200 * profile.classes else 6,
        "component_size": 1,
        "component_start": "contrast",
        "detection": "sigmoid-cosine",
        "fit_thresholds": not profile.multi_label,  # Each label gets a threshold of its own.
        "fine_boxes": True,
        "test_boxes": True,
        "pooling": "global",
        "reasoning_start": "identity",
        "max_per_class": 10,
        "merge_above": 0.7,
        "loss": "smooth",
        "temperature": 0.11,
        "balance": 1.0,
        "repulsion": 10.0,
        "epochs": 14,
        "batch_size": max(4, min(64, profile.images // 20)),
        "learning_rate": 0.015 if many_rivals else 0.005,
        "schedule": "cosine",
        "patch_dropout": "auto",
        "clean_finish": True,
        "folds": 4 if profile.images <= MOST_IMAGES_FOR_FOLDS else 1,
        "validation_share": min(0.1, 3000 / profile.images),
    }


def certified(profile: DataProfile) -> dict[str, Any]:
    """No extractor, and distances to components, so that each prediction has a proven radius."""
    return {
        "extractor": "identity",
        "detection": "squared-distance",
        "components_per_class": 8,
        "stacks": 4,
        "component_start": "samples",
        "reasoning_start": "identity",
        "margins": (0.07,),
        "epochs": max(10, min(60, round(2400 / math.sqrt(profile.images)))),
        "batch_size": 128 if profile.images > 5000 else 32,
        "learning_rate": 0.02,
        "schedule": "one-cycle",
        "shift": 0.0,
        "rotation": 0.0,
        "validation_share": min(0.1, 3000 / profile.images),
        "baseline": "glvq",
    }


AUTOMATIC = {"scratch": scratch, "patches": patches, "certified": certified}
SETTABLE = tuple(
    field.name for field in fields(Recipe) if field.name not in ("name", "image_size", "backbone")
)


def _default_name(profile: DataProfile, options: RecipeOptions) -> str:
    if options.backbone is not None:
        return "scratch" if options.backbone == "none" else "patches"
    is_small = max(profile.height, profile.width) <= LARGEST_SMALL_SIDE
    needs_backbone = options.finetune or "depth" in options.settings or profile.multi_label
    return "scratch" if is_small and not needs_backbone else "patches"


def _named(name: str, profile: DataProfile) -> dict[str, Any]:
    if name in AUTOMATIC:
        return AUTOMATIC[name](profile)
    if name in PAPER_RECIPES:
        return paper_recipe(name, profile.classes)
    known = ", ".join([*AUTOMATIC, *PAPER_RECIPES])
    raise bad_setting(f"There is no recipe '{name}'. There are: {known}.")


def _small_size(profile: DataProfile) -> tuple[int, int]:
    shrink = min(1, LARGEST_SMALL_SIDE / max(profile.height, profile.width))
    height, width = (max(SMALLEST_SIDE, round(s * shrink)) for s in (profile.height, profile.width))
    return height, width
