"""Named recipes, and the rule that sizes them for the data."""

import math
from dataclasses import fields
from typing import Any

from partwise.errors import InputError
from partwise.icaps.settings import Recipe
from partwise.method import Facts, Wishes
from partwise.overrides import with_overrides

Settings = dict[str, Any]

SIDES = (16, 64)  # Images are stretched into this range, unless the user asks for another size.
SMALLEST_SIDE = 8
SMALL_SIDE = 32  # Above it, E, G and D_G gain a layer.
DIGIT_VALUES = 28 * 28  # The losses were balanced on images of this many values.
PLENTY = 10_000
FEW_CLASSES = 10

SETTABLE = tuple(f.name for f in fields(Recipe) if f.name not in ("name", "image_size"))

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
    "separation_weight": 0.0,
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


def choose(facts: Facts, wishes: Wishes) -> Recipe:
    name = wishes.recipe or "default"
    if name not in NAMED:
        raise _refusal(f"iCaps has no recipe '{name}'. It has: {', '.join(NAMED)}.")
    if wishes.finetune or wishes.backbone not in (None, "none"):
        option = "--finetune" if wishes.finetune else "--backbone"
        raise _refusal(f"iCaps draws pixels, so it trains from scratch. Leave out {option}.")
    size = wishes.image_size or NAMED[name].get("image_size") or _own_size(facts)
    if min(size) < SMALLEST_SIDE:
        raise _refusal(f"iCaps needs an --image-size of at least {SMALLEST_SIDE} px.")
    settings: Settings = _sized(facts, size) | NAMED[name] | {"image_size": size}
    return with_overrides(Recipe(name=name, **settings), wishes.settings, SETTABLE)


def concepts_for(classes: int) -> int:
    """Enough for every class's mean to lie 1.1 from the others, inside the unit ball."""
    return max(4, math.ceil(2 * math.log2(max(classes, 1)) - 2.7))


def _sized(facts: Facts, size: tuple[int, int]) -> Settings:
    values = facts.channels * size[0] * size[1]
    plain = values <= 2 * DIGIT_VALUES
    # With many classes a batch has an image or two of each, and their means are mostly noise.
    steadiness = min(1, FEW_CLASSES / facts.classes)
    return {
        "separation_weight": round(Recipe.separation_weight * steadiness**2, 1),
        "concept_weight": round(Recipe.concept_weight * steadiness, 1),
        "concepts": concepts_for(facts.classes),
        "residuals": 8 if plain else 16,
        "width": 16 if plain else 24,
        # L_recon sums over pixels, and would drown the other losses on a larger image.
        "reconstruction_weight": round((DIGIT_VALUES / values) ** 0.75, 3),
        "epochs": max(6, min(60, round(1300 / math.sqrt(facts.images) / steadiness**0.25))),
        "batch_size": 64 if facts.images >= PLENTY else 32,
        "augment_drawing": facts.images < PLENTY,
        "validation_share": min(0.1, 3000 / facts.images),
        **(FOR_LARGE_IMAGES if max(size) > SMALL_SIDE else {}),
    }


def _own_size(facts: Facts) -> tuple[int, int]:
    shrink = min(1, SIDES[1] / max(facts.height, facts.width))
    height, width = (max(SIDES[0], round(side * shrink)) for side in (facts.height, facts.width))
    return height, width


def _refusal(message: str) -> InputError:
    return InputError(message, kind="bad_setting")
