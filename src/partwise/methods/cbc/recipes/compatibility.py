"""Combinations of settings that make no sense, each with the reason."""

from collections.abc import Collection, Iterator

from partwise.core.arguments import argument
from partwise.core.errors import InputError, bad_setting
from partwise.methods.cbc.recipes.settings import Recipe

_CONVOLUTION_SWITCHES = ("width", "activation", "unit_filters", "batch_norm", "pool_first")
_FINETUNING_KEYS = ("finetune_epochs", "finetune_rate", "finetune_flip")


def require_compatible(recipe: Recipe, *, asked_for: Collection[str]) -> None:
    """`asked_for` are the keys that the user set, none of which may be silently ignored."""
    objections = [*_contradictions(recipe), *_ignored(recipe, asked_for)]
    if objections:
        raise misfit("; ".join(objections))


def misfit(reason: str) -> InputError:
    return bad_setting(f"These settings don't fit together: {reason}.")


def _contradictions(recipe: Recipe) -> Iterator[str]:
    if recipe.backbone is not None:
        if recipe.extractor != "identity":
            yield "the backbone is the extractor, so extractor must be identity"
        if recipe.component_space == "input":
            yield "a backbone's features are cached, so component_space must be feature"
        if recipe.shift or recipe.rotation or recipe.zoom or recipe.flip or recipe.standardize:
            yield "a backbone's features are cached, so its images can't be moved or standardised"
    elif recipe.whiten:
        yield "whiten is fitted once, so it needs a frozen backbone"
    if recipe.finetuning and recipe.backbone is None:
        yield (
            f"{argument('finetune', True)} trains a backbone's last blocks, so it needs a backbone"
        )
    elif recipe.finetuning and recipe.folds > 1:
        yield (
            "a fine-tuned backbone has seen every fold, so folds must be 1 (use "
            f"{argument('finetune', True)})"
        )
    start = "files" if recipe.component_files else recipe.component_start
    if start == "contrast":
        if recipe.component_space == "input":
            yield "component_start=contrast finds features, so component_space must be feature"
        if not recipe.detection.endswith("cosine"):
            yield "component_start=contrast finds directions, so it needs a cosine detection"
    if recipe.patch_dropout and not recipe.reads_cells:
        yield (
            "patch_dropout scrambles positions, so it needs a backbone, component_size=1 and "
            "pooling=global (or set patch_dropout=0)"
        )
    if recipe.prune_below and not recipe.priors:
        yield "prune_below judges components by their priors, so it needs priors=true"
    if not recipe.train_components and start == "noise":
        yield "components fixed as noise all look alike; choose another component_start"
    if recipe.baseline == "glvq" and recipe.standardize:
        yield "the GLVQ baseline works on plain pixels, not with standardize"


def _ignored(recipe: Recipe, asked_for: Collection[str]) -> Iterator[str]:
    losses = {recipe.loss, recipe.warmup_loss if recipe.warmup else recipe.loss}
    has_files, has_convolutions = recipe.component_files is not None, recipe.extractor != "identity"
    has_component_path = has_convolutions and recipe.component_space == "input"
    conditions = {
        **dict.fromkeys(_CONVOLUTION_SWITCHES, (has_convolutions, "a convolutional extractor")),
        **dict.fromkeys(
            _FINETUNING_KEYS, (recipe.finetuning is not None, argument("finetune", True))
        ),
        "mixed_precision": (has_convolutions, "a convolutional extractor"),
        "depth": (recipe.backbone is not None, "a backbone"),
        "fit_thresholds": (recipe.has_thresholds, "detection=sigmoid-cosine and pooling=global"),
        "test_boxes": (recipe.reads_cells, "a backbone, component_size=1 and pooling=global"),
        "merge_above": (
            recipe.prunes,
            "max_per_class or prune_below, before whose refit it merges",
        ),
        "gradient_stop": (has_component_path, "components that pass through an extractor"),
        "components": (not has_files, "no component_files, whose number decides"),
        "components_per_class": (not has_files and not recipe.components, "no fixed total"),
        "component_start": (not has_files, "no component_files"),
        "margins": ("margin" in losses, "loss=margin"),
        "temperature": ("smooth" in losses, "loss=smooth"),
        "smooth_margin": ("smooth" in losses, "loss=smooth"),
        "warmup_loss": (recipe.warmup > 0, "a warmup above 0"),
        "warmup_factor": (recipe.warmup > 0, "a warmup above 0"),
    }
    for key, (holds, need) in conditions.items():
        if key in asked_for and not holds:
            yield f"{key} has an effect only with {need}"
