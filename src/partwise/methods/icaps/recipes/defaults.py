"""Named recipes, and the rule that sizes them for the data."""

import math
from dataclasses import fields
from typing import Any

from partwise.backbones.sizes import DEFAULT_BACKBONE, usual_size
from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.method import DataProfile, RecipeOptions
from partwise.core.settings import with_overrides
from partwise.methods.icaps.nn.objective import LossWeights
from partwise.methods.icaps.recipes.settings import Recipe

Settings = dict[str, Any]

SIDES = (16, 64)  # From scratch, images are stretched into this range unless a size is given.
SMALLEST_SIDE = 8
SMALL_SIDE = 32  # Above it, E, G and D_G gain a layer.
DIGIT_VALUES = 28 * 28  # The losses were balanced on images of this many values.
FEW_IMAGES, PLENTY = 1000, 10_000
FEW_CLASSES = 10

SETTABLE = tuple(f.name for f in fields(Recipe) if f.name not in ("name", "image_size", "backbone"))
FROM_SCRATCH, ON_A_BACKBONE = ("classifier",), ("depth", "drawing_side")

FOR_LARGE_IMAGES: Settings = {
    "marks_weight": 30.0,
    # At the full rate μ swings ever wider, until G's sigmoid saturates for good.
    "drawing_rate": 0.33,
    # Whitening magnifies the gradient of an untrained μ, which then drowns L_recon's.
    "matching_delay": 0.35,
    # A steep critic rewards G for colours beyond any real image's.
    "penalty_weight": 40.0,
    "adversarial_weight": 0.1,
}

TO_THE_LETTER: Settings = {
    "classifier": "full",
    "factor_weight": 0.0,
    "encoder_sees_concepts": False,
    "matching_weight": 0.0,
    "marks_weight": 0.0,
    "critic_sees_traversals": False,
    "classes_from_real_only": False,
    "two_class_batches": True,
    "classifier_first": 0.0,
    "alternate": True,
    "fade_in": 0.0,
    # The paper gives neither. DeepCaps trains for 100 epochs from this rate.
    "epochs": 100,
    "learning_rate": 0.001,
}

# Sec. 4 gives the sizes of c and r.
_DATA_SETS: dict[str, Settings] = {
    "icaps-mnist": {"concepts": 4, "residuals": 8},
    "icaps-svhn": {"concepts": 4, "residuals": 8, "image_size": (32, 32)},
    "icaps-celeba": {"concepts": 8, "residuals": 16, "image_size": (64, 64), "flip": True},
}
NAMED: dict[str, Settings] = {
    "default": {},
    "paper": TO_THE_LETTER,
    **_DATA_SETS,
    **{f"{name}-paper": settings | TO_THE_LETTER for name, settings in _DATA_SETS.items()},
}


def choose(profile: DataProfile, options: RecipeOptions) -> Recipe:
    name = options.recipe or "default"
    if name not in NAMED:
        raise bad_setting(f"iCaps has no recipe '{name}'. It has: {', '.join(NAMED)}.")
    if options.finetune:
        raise bad_setting(f"iCaps keeps a backbone frozen. Leave out {argument('finetune', True)}.")
    backbone = _backbone(name, profile, options)
    own = usual_size((profile.height, profile.width)) if backbone else _own_size(profile)
    size = options.image_size or NAMED[name].get("image_size") or own
    if min(size) < SMALLEST_SIDE:
        raise bad_setting(
            f"iCaps needs an {argument('image_size')} of at least {SMALLEST_SIDE} px."
        )
    view = with_overrides(Recipe(name, size, backbone), options.settings, SETTABLE)
    settings: Settings = _sized(profile, view) | NAMED[name] | {"image_size": size}
    return with_overrides(Recipe(name, backbone=backbone, **settings), options.settings, SETTABLE)


def _backbone(name: str, profile: DataProfile, options: RecipeOptions) -> str | None:
    """Images that G can't draw whole get one, unless an option says to train from scratch."""
    for_pixels = [key for key in FROM_SCRATCH if key in options.settings]
    for_cells = [key for key in ON_A_BACKBONE if key in options.settings]
    for_pixels += [argument("recipe")] * (name != "default")
    if options.backbone is not None:
        (for_pixels if options.backbone == "none" else for_cells).append(argument("backbone"))
    if for_pixels and for_cells:
        raise bad_setting(
            f"With that {for_pixels[0]}, iCaps trains from scratch, and with that {for_cells[0]} "
            "it reads a backbone. Leave out one of them."
        )
    own = (profile.height, profile.width)
    side = min(max(own), max(options.image_size or own))
    if for_cells or (side > SIDES[1] and not for_pixels):
        return options.backbone or DEFAULT_BACKBONE
    return None


def concepts_for(classes: int) -> int:
    """Enough for every class's mean to lie 1.1 from the others, inside the unit ball."""
    return max(4, math.ceil(2 * math.log2(max(classes, 1)) - 2.7))


def _sized(profile: DataProfile, view: Recipe) -> Settings:
    size = view.drawing_size
    values = (3 if view.backbone else profile.channels) * size[0] * size[1]
    plain = values <= 2 * DIGIT_VALUES
    # With many classes a batch has an image or two of each, and their means are mostly noise.
    steadiness = min(1, FEW_CLASSES / profile.classes)
    return {
        "factor_weight": LossWeights.factor,
        "separation_weight": 0.0,
        "kl_weight": 0.3,
        "swap_class_weight": 8.0,
        # On a backbone's cells C_C learns quickly, and G needs the time.
        "classifier_first": 0.3 if view.backbone else 0.6,
        "concept_weight": round(Recipe.concept_weight * steadiness, 1),
        "concepts": concepts_for(profile.classes),
        "residuals": 8 if plain else 16,
        "width": 16 if plain else 24,
        # L_recon sums over pixels, and would drown the other losses on a larger image.
        "reconstruction_weight": round((DIGIT_VALUES / values) ** 0.75, 3),
        "epochs": max(3, min(60, round(800 / math.sqrt(profile.images) / steadiness**0.25))),
        "batch_size": 64 if profile.images >= PLENTY else 32,
        "augment_drawing": profile.images < FEW_IMAGES and not view.backbone,
        "validation_share": min(0.1, 3000 / profile.images),
        **(FOR_LARGE_IMAGES if max(size) > SMALL_SIDE else {}),
    }


def _own_size(profile: DataProfile) -> tuple[int, int]:
    shrink = min(1, SIDES[1] / max(profile.height, profile.width))
    height, width = (
        max(SIDES[0], round(side * shrink)) for side in (profile.height, profile.width)
    )
    return height, width
