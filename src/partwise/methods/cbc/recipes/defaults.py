"""Named recipes, and the rule that picks one for the data."""

import math
from collections.abc import Mapping
from typing import Any

from partwise.backbones.sizes import DEFAULT_BACKBONE, usual_size
from partwise.core.errors import bad_setting
from partwise.core.method import DataProfile, RecipeOptions
from partwise.core.settings import settable_keys, size_within, with_overrides
from partwise.core.wording import argument
from partwise.methods.cbc.recipes.paper import ON_A_BACKBONE, PAPER_RECIPES, paper_recipe
from partwise.methods.cbc.recipes.settings import CBCRecipe, require_compatible

PAPER_SIZE = (224, 224)
# Up to this side an image is small: it may train from scratch, and then at its own size.
LARGEST_SMALL_SIDE = 64
SMALLEST_SIDE = 28
# Above this many images, one held-out split says enough and folds would only cost time.
MOST_IMAGES_FOR_FOLDS = 5000


def choose(profile: DataProfile, options: RecipeOptions) -> CBCRecipe:
    name = options.recipe or _default_name(profile, options)
    settings = _named(name, profile)
    if options.backbone is not None:
        from_scratch = options.backbone == "none"
        if from_scratch and settings.get("backbone"):
            given = f"{argument('recipe')} or {argument('backbone', 'none')}"
            raise bad_setting(f"The recipe {name} needs a backbone. Leave out {given}.")
        if not from_scratch and not settings.get("backbone"):
            given = f"{argument('recipe')} or {argument('backbone')}"
            raise bad_setting(f"The recipe {name} trains its own extractor. Leave out {given}.")
        settings["backbone"] = None if from_scratch else options.backbone
    if options.finetune:
        # A backbone that had seen every fold would make out-of-fold scores too good.
        held_out = min(0.15, 3000 / profile.images)
        settings |= {"finetune_blocks": 3, "folds": 1, "validation_share": held_out}
    small_size = size_within(profile, SMALLEST_SIDE, LARGEST_SMALL_SIDE)
    default_size = PAPER_SIZE if settings.get("backbone") else small_size
    settings["image_size"] = options.image_size or settings.get("image_size", default_size)
    recipe = with_overrides(CBCRecipe(name=name, **settings), options.settings, SETTABLE)
    if name == "patches" and profile.has_normal_class:
        recipe = _on_residuals(recipe, options.settings)
    require_compatible(recipe, asked_for=options.settings.keys())
    return recipe


def scratch(profile: DataProfile) -> dict[str, Any]:
    """For small images, unless a backbone is clearly better.

    A small network trains from scratch, in minutes. Each class has one component: a whole picture,
    which starts as the class's mean.
    """
    return {
        "extractor": "deep",
        "width": 0.5 if profile.channels == 1 else 1.0,
        "pool_first": True,
        "component_start": "means",
        "reasoning_start": "identity",
        "loss": "smooth",
        "smooth_margin": 0.1,
        "balance": 0.5,
        # A small data set gets more epochs, though fewer steps in all.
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
    """For images without shared parts, such as textures and defects.

    Each class has up to ten components: patches that may lie anywhere, matched in a frozen
    backbone's whitened features.
    """
    # Many classes need a higher learning rate, which overfits when there are few.
    many_classes = profile.classes > 10
    return {
        **ON_A_BACKBONE,
        "backbone": DEFAULT_BACKBONE,
        "image_size": usual_size((profile.height, profile.width)),
        "whiten": True,
        "mask_background": not profile.is_tiled,  # Blank tiles are skipped instead.
        # More than six components overfit a small class, but a large one has use for them.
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
        "learning_rate": 0.015 if many_classes else 0.005,
        "schedule": "cosine",
        "patch_dropout": "auto",
        "clean_finish": True,
        "folds": 4 if profile.images <= MOST_IMAGES_FOR_FOLDS else 1,
        "validation_share": min(0.1, 3000 / profile.images),
    }


def parts(profile: DataProfile) -> dict[str, Any]:
    """For subjects whose parts all classes share, such as a bird's head and wing.

    Each class has one component for each part, in a frozen backbone's features. The components are
    fitted in closed form, so the epochs train only the reasoning.
    """
    return {
        **ON_A_BACKBONE,
        "backbone": DEFAULT_BACKBONE,
        "image_size": usual_size((profile.height, profile.width)),
        "shared_parts": 8,
        "component_size": 1,
        "component_start": "contrast",
        "train_components": False,
        "detection": "sigmoid-cosine",
        "pooling": "global",
        "reasoning_start": "identity",
        "loss": "smooth",
        "temperature": 0.11,
        "balance": 1.0,
        "epochs": 1,
        "batch_size": max(4, min(64, profile.images // 20)),
        "learning_rate": 0.002,
        "schedule": "cosine",
        "folds": 4 if profile.images <= MOST_IMAGES_FOR_FOLDS else 1,
        "validation_share": min(0.1, 3000 / profile.images),
    }


def certified(profile: DataProfile) -> dict[str, Any]:
    """Only on request: each prediction has a proven radius, within which its label can't change.

    There is no extractor, and components are compared with the pixels by their distance.
    """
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


AUTOMATIC = {"scratch": scratch, "patches": patches, "parts": parts, "certified": certified}
SETTABLE = settable_keys(CBCRecipe)


def _on_residuals(recipe: CBCRecipe, asked: Mapping[str, Any]) -> CBCRecipe:
    """Components that match residuals, unless the user's settings need the features themselves."""
    if "on_residuals" in asked:
        wanted = recipe.on_residuals
    else:
        on_features = asked.keys() & {"whiten", "mask_background", "smoothing", "component_files"}
        wanted = recipe.reads_cells and not (recipe.finetuning or on_features)
    settings = {"on_residuals": True, "whiten": False, "mask_background": False}
    return with_overrides(recipe, {**settings, **asked}, SETTABLE) if wanted else recipe


def _default_name(profile: DataProfile, options: RecipeOptions) -> str:
    if str(options.settings.get("shared_parts", 0)) != "0":
        return "parts"
    if options.backbone is not None:
        return "scratch" if options.backbone == "none" else "patches"
    is_small = max(profile.height, profile.width) <= LARGEST_SMALL_SIDE
    needs_backbone = options.finetune or "depth" in options.settings
    needs_backbone |= profile.multi_label or profile.has_marks or profile.is_tiled
    return "scratch" if is_small and not needs_backbone else "patches"


def _named(name: str, profile: DataProfile) -> dict[str, Any]:
    if name in AUTOMATIC:
        return AUTOMATIC[name](profile)
    if name in PAPER_RECIPES:
        return paper_recipe(name, profile.classes)
    known = ", ".join([*AUTOMATIC, *PAPER_RECIPES])
    raise bad_setting(f"There is no recipe '{name}'. There are: {known}.")
