"""Named recipes, and the rule that sizes them for the data."""

import math
from typing import Any

from partwise.backbones.sizes import DEFAULT_BACKBONE, usual_size
from partwise.core.errors import bad_setting
from partwise.core.method import MOST_CONCEPTS, DataProfile, RecipeOptions
from partwise.core.settings import settable_keys, size_within, with_overrides
from partwise.core.wording import argument
from partwise.methods.icaps.recipes.settings import ICapsRecipe

Settings = dict[str, Any]

SIDES = (16, 64)  # From scratch, images are stretched into this range unless a size is given.
SMALLEST_SIDE = 8
SMALL_SIDE = 32  # Above it, E, G and D_G gain a layer.
DIGIT_VALUES = 28 * 28  # The losses were balanced on images of this many values.
FEW_IMAGES, MANY_IMAGES = 1000, 10_000
MOST_IMAGES_FOR_FOLDS = 2000  # With more, a tenth of them is enough to calibrate on.
FEW_CLASSES = 10
SPARE_CONCEPTS = 8

SETTABLE = settable_keys(ICapsRecipe)
FROM_SCRATCH, ON_A_BACKBONE = ("classifier",), ("depth", "drawing_side")

FOR_LARGE_IMAGES: Settings = {
    "marks_weight": 30.0,
    # At the full learning rate μ oscillates and diverges, until G's sigmoid saturates.
    "drawing_rate": 0.33,
    # Whitening magnifies the gradient of an untrained μ, which then drowns L_recon's.
    "matching_delay": 0.35,
    # A steep critic rewards G for colours beyond any real image's.
    "penalty_weight": 40.0,
    "adversarial_weight": 0.1,
}

AS_PUBLISHED: Settings = {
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
    # The paper gives no epochs and no learning rate. DeepCaps trains for 100 epochs from this rate.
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
    "paper": AS_PUBLISHED,
    **_DATA_SETS,
    **{f"{name}-paper": settings | AS_PUBLISHED for name, settings in _DATA_SETS.items()},
}


def choose(profile: DataProfile, options: RecipeOptions) -> ICapsRecipe:
    name = options.recipe or "default"
    if name not in NAMED:
        raise bad_setting(f"iCaps has no recipe '{name}'. It has: {', '.join(NAMED)}.")
    if options.finetune:
        raise bad_setting(
            f"iCaps can't fine-tune a backbone. Leave out {argument('finetune', True)}."
        )
    backbone = _backbone(name, profile, options)
    actual = (profile.height, profile.width)
    usual = usual_size(actual) if backbone else size_within(profile, *SIDES)
    size = options.image_size or NAMED[name].get("image_size") or usual
    if min(size) < SMALLEST_SIDE:
        option = argument("image_size")
        raise bad_setting(f"iCaps needs an {option} of at least {SMALLEST_SIDE} px.")
    view = with_overrides(ICapsRecipe(name, size, backbone), options.settings, SETTABLE)
    settings: Settings = _sized(profile, view) | NAMED[name] | {"image_size": size}
    settings["draw"] = _draws(name, profile, view, options)
    recipe = ICapsRecipe(name, backbone=backbone, **settings)
    return with_overrides(recipe, options.settings, SETTABLE)


def _backbone(name: str, profile: DataProfile, options: RecipeOptions) -> str | None:
    """Images too large for G get a backbone, unless an option asks for training from scratch."""
    for_pixels = [key for key in FROM_SCRATCH if key in options.settings]
    for_cells = [key for key in ON_A_BACKBONE if key in options.settings]
    for_pixels += [argument("recipe")] * (name != "default")
    if options.backbone is not None:
        (for_pixels if options.backbone == "none" else for_cells).append(argument("backbone"))
    if for_pixels and for_cells:
        raise bad_setting(
            f"{for_pixels[0]} asks iCaps to train from scratch, but {for_cells[0]} asks for a "
            "pretrained backbone. Leave out one of them."
        )
    size = (profile.height, profile.width)
    side = min(max(size), max(options.image_size or size))
    if for_cells or (side > SIDES[1] and not for_pixels):
        return options.backbone or DEFAULT_BACKBONE
    return None


def _draws(
    name: str, profile: DataProfile, view: ICapsRecipe, options: RecipeOptions
) -> bool | None:
    """G takes minutes and blurs photographs, so they get one only on request.

    None trains it, and leaves it to the drawings whether they are shown.
    """
    if name != "default" or "drawing_side" in options.settings:
        return True
    is_photograph = view.backbone or max(profile.height, profile.width) > SIDES[1]
    return False if is_photograph else None


def concepts_for(classes: int) -> int:
    """Enough for every class's mean to lie 1.1 from the others, inside the unit ball."""
    return max(4, math.ceil(2 * math.log2(max(classes, 1)) - 2.7))


def _sized(profile: DataProfile, view: ICapsRecipe) -> Settings:
    size = view.drawing_size
    values = (3 if view.backbone else profile.channels) * size[0] * size[1]
    is_small = values <= 2 * DIGIT_VALUES
    # With many classes a batch has an image or two of each, and their means are mostly noise.
    class_factor = min(1, FEW_CLASSES / profile.classes)
    concepts = concepts_for(profile.classes)
    if view.reads_patterns:  # Its classes part without loss only in one dimension fewer than they.
        concepts = min(MOST_CONCEPTS, profile.classes + SPARE_CONCEPTS)
    return {
        # On a backbone's cells C_C learns quickly, and G needs the time.
        "classifier_first": 0.3 if view.backbone else ICapsRecipe.classifier_first,
        "concept_weight": round(ICapsRecipe.concept_weight * class_factor, 1),
        "concepts": concepts,
        "residuals": 8 if is_small else 16,
        "width": 16 if is_small else 24,
        # L_recon sums over pixels, and would drown the other losses on a larger image.
        "reconstruction_weight": round((DIGIT_VALUES / values) ** 0.75, 3),
        "epochs": max(3, min(60, round(800 / math.sqrt(profile.images) / class_factor**0.25))),
        "batch_size": 64 if profile.images >= MANY_IMAGES else 32,
        "augment_drawing": profile.images < FEW_IMAGES and not view.backbone,
        "validation_share": min(0.1, 3000 / profile.images),
        "cross_validate": view.reads_patterns and profile.images <= MOST_IMAGES_FOR_FOLDS,
        **(FOR_LARGE_IMAGES if max(size) > SMALL_SIDE else {}),
    }
