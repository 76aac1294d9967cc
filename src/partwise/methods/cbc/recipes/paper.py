"""The paper's experiments as recipes: each on its own schedule (`-paper`) and on a fast one."""

from typing import Any

Settings = dict[str, Any]

ON_A_BACKBONE: Settings = {
    "extractor": "identity",
    "component_space": "feature",
    "shift": 0.0,
    "rotation": 0.0,
}

_NO_EXTRACTOR: Settings = {"extractor": "identity", "components": 10, "baseline": "glvq"}
_PATCHES: Settings = {
    "extractor": "two-layer",
    "components": 8,
    "component_size": 7,
    "pooling": 3,
    "stacks": 2,
    "epochs": 300,
}
_RISING_MARGINS: Settings = {"margins": (0.1, 0.2, 0.3), "epochs": 450}

# `CBCRecipe`'s defaults are the standard setting of Sec. E.1, so these hold only what differs.
_PUBLISHED: dict[str, Settings] = {
    "cbc-mnist-10": {"components": 10},
    "cbc-mnist-9": {"components": 9},
    "cbc-mnist-8": {"components": 8},
    "cbc-mnist-identity": _NO_EXTRACTOR,
    "cbc-mnist-identity-low-margin": _NO_EXTRACTOR | {"margins": (0.1,)},
    "cbc-mnist-alpha": _PATCHES | {"pixel_probabilities": True},
    "cbc-mnist-uniform": _PATCHES,
    "cbc-gtsrb": {
        **_RISING_MARGINS,
        "image_size": (64, 64),
        "extractor": "traffic-signs",
        "standardize": True,
        "baseline_rate": 0.0001,
    },
    "cbc-cifar10": {
        **_RISING_MARGINS,
        "component_start": "means",
        "reasoning_start": "identity",
        "epochs": 475,
        "warmup": 25 / 475,
        "learning_rate": 0.001,
        "warmup_factor": 3.0,
    },
    "cbc-imagenet": {
        **ON_A_BACKBONE,
        "backbone": "microsoft/resnet-50",
        "components_per_class": 5,
        "component_size": 64,
        "component_start": "centres",
        "pooling": "global",
        "reasoning_start": "biased",
        "margins": (0.1,),
    },
    "cbc-ablation": {"components": 10},
}

_ONE_CYCLE: Settings = {
    "schedule": "one-cycle",
    "batch_size": 64,
    "learning_rate": 0.01,
    "rotation": 10.0,
    "clean_finish": True,
    "validation_share": 0.02,
}
_FROM_CLASS_MEANS: Settings = {"component_start": "means", "reasoning_start": "identity"}
_NARROW: Settings = {**_ONE_CYCLE, "width": 0.5, "pool_first": True}
_DIGITS: Settings = {**_NARROW, **_FROM_CLASS_MEANS, "loss": "smooth", "epochs": 6}
_PIXELS: Settings = {
    **_ONE_CYCLE,
    **_FROM_CLASS_MEANS,
    "epochs": 5,
    "shift": 0.0,
    "rotation": 0.0,
    "baseline_rate": 0.0001,
}
_STROKES: Settings = {
    **_NARROW,
    "component_start": "samples",
    "loss": "smooth",
    "temperature": 0.02,
    "head_factor": 3.0,
    "shift": 1.0,
    "epochs": 3,
}
_SIX_LAYERS: Settings = {
    **_ONE_CYCLE,
    "image_size": (32, 32),
    "extractor": "six-layer",
    "pool_first": True,
    "batch_norm": "every",
    "loss": "smooth",
    "temperature": 0.08,
    "learning_rate": 0.004,
}

# What each fast schedule changes in the published recipe.
_FAST_CHANGES: dict[str, Settings] = {
    "cbc-mnist-10": {**_DIGITS, "smooth_margin": 0.1},
    "cbc-mnist-9": {**_DIGITS, "head_factor": 4.0},
    "cbc-mnist-8": _DIGITS,
    "cbc-mnist-identity": _PIXELS,
    "cbc-mnist-identity-low-margin": _PIXELS,
    "cbc-mnist-alpha": _STROKES,
    "cbc-mnist-uniform": _STROKES,
    "cbc-gtsrb": {
        **_SIX_LAYERS,
        **_FROM_CLASS_MEANS,
        "smooth_margin": 0.05,
        "balance": 0.5,
        "epochs": 4,
        "head_factor": 3.0,
        "zoom": 0.1,
        "clean_finish": False,
        "baseline_rate": None,
    },
    "cbc-cifar10": {
        **_SIX_LAYERS,
        # From class means, these few epochs leave coloured blurs and learn more slowly.
        "component_start": "samples",
        "gradient_stop": False,
        "head_factor": 0.3,
        "warmup": 0.0,
        "standardize": True,
        "epochs": 10,
        "rotation": 0.0,
        "flip": True,
        "mixed_precision": True,
    },
    "cbc-imagenet": {
        # A central crop may miss the object, and on its own it gives features unlike an image's.
        "component_start": "contrast",
        "schedule": "cosine",
        "epochs": 6,
        "batch_size": 32,
        "learning_rate": 0.002,
    },
    "cbc-ablation": {
        **_NARROW,
        "width": 0.25,
        # From random reasoning, classes share a component for many epochs. The components
        # themselves still start as noise, so whatever they come to show was learned.
        "reasoning_start": "identity",
        "epochs": 3,
        "learning_rate": 0.015,
        "head_factor": 3.0,
        "clean_finish": False,
        "mixed_precision": True,
    },
}

PAPER_RECIPES: dict[str, Settings] = {
    **{name: settings | _FAST_CHANGES[name] for name, settings in _PUBLISHED.items()},
    **{f"{name}-paper": settings for name, settings in _PUBLISHED.items()},
}


def paper_recipe(name: str, classes: int) -> Settings:
    settings = dict(PAPER_RECIPES[name])
    if name == "cbc-imagenet":
        # With the biased start, a class's own components hold about 1/classes of its reasoning.
        # That share bounds the gap, so no image could reach the paper's margin.
        settings["margins"] = (0.2 / max(2, classes),)
    return settings
