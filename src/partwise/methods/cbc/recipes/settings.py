"""Every setting of a CBC, and the combinations that are refused.

The comments and docstrings among the fields become docs/reference/settings.md.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from partwise.core.augmentation import jitter
from partwise.core.errors import InputError, bad_setting
from partwise.core.learner import Schedule
from partwise.core.method import Finetuning
from partwise.core.settings import Count, NonNegative, Positive, Share
from partwise.core.wording import argument, counted
from partwise.methods.cbc.nn.components import Space
from partwise.methods.cbc.nn.extractors import Activation, BatchNorm

Margin = Annotated[float, Field(ge=0, le=1)]

ExtractorName = Literal["four-layer", "two-layer", "traffic-signs", "six-layer", "deep", "identity"]
ComponentStart = Literal["noise", "means", "samples", "centres", "contrast"]
DetectionName = Literal[
    "cosine", "squared-cosine", "sigmoid-cosine", "distance", "squared-distance"
]
LossName = Literal["margin", "elu", "squared-error", "smooth"]


@dataclass(frozen=True)
class CBCRecipe:
    """The defaults are the paper's standard setting (Sec. E.1) with its MNIST extractor."""

    name: str
    image_size: tuple[int, int]
    backbone: str | None = None

    # The view
    depth: Count | None = None
    """The transformer block whose features are read. The model keeps no later block. By default,
    training chooses it: see docs/how-it-works/views.md."""

    # The extractor
    extractor: ExtractorName = "four-layer"
    """The network that trains from scratch. The first three are the paper's, for MNIST, patches and
    GTSRB. `six-layer` sees 32 px as one position, `deep` adds layers to `four-layer` for large
    images, and `identity` compares pixels or a backbone's features."""
    width: Annotated[float, Field(gt=0, le=16)] = 1.0
    """A factor on each layer's number of filters."""
    activation: Activation = "swish"
    """The activation function."""
    unit_filters: bool = True
    """Keep each filter at a norm of 1."""
    batch_norm: BatchNorm = False
    """`true` adds one batch norm after the first pooling, and `every` one to each layer."""
    pool_first: bool = False
    """Pool before the activation, which is faster."""
    standardize: bool = False
    """Standardise each image, as the paper does for GTSRB."""
    whiten: bool = False
    """Decorrelate a backbone's features."""
    smoothing: Annotated[int, Field(ge=1, le=15)] = 1
    """After whitening, average the features over a square of this many cells a side. It must be
    odd. By default, training chooses 5 for textures."""
    mask_background: bool = False
    """Keep components off a plain background."""
    on_residuals: bool = False
    """Match how each cell differs from good parts, and not its features. With a normal class,
    `patches` uses this in place of `whiten` and `mask_background`."""

    # Components
    shared_parts: Annotated[int, Field(ge=0, le=26)] = 0
    """How many parts to find that all classes share. Each class gets one component for each part.
    See docs/how-it-works/reasons.md."""
    components: Count | None = None
    """The number of components in all. It overrules `components_per_class`."""
    components_per_class: Count = 1
    """The number of components for each class."""
    component_size: Count | Literal["full"] = "full"
    """A patch's side in pixels, or `full` for the whole image. On a backbone it is rounded to whole
    cells, at least one."""
    component_space: Space = "input"
    """Whether components are pictures (`input`) or feature vectors (`feature`)."""
    component_start: ComponentStart = "noise"
    """Start from noise, class means, random crops of training images (`samples`), their central
    crops, or patches that tell the classes apart (`contrast`)."""
    component_files: str | None = None
    """A folder of images to start from: one component each, in the order of their names."""
    train_components: bool = True
    """`false` keeps the components as they start."""
    gradient_stop: bool = True
    """Keep the components' path through the extractor from training the extractor."""

    # Detection and reasoning
    detection: DetectionName = "cosine"
    """How a component is compared with an image. See docs/how-it-works/cbc.md."""
    fit_thresholds: bool = False
    """Move all of `sigmoid-cosine`'s thresholds by the amount that suits unseen images best."""
    fine_boxes: bool = False
    """Let a box lie between cells, at the centre of the detections around the best one."""
    test_boxes: bool = False
    """Give a component a box only if hiding that box lowers its detection."""
    pooling: Count | Literal["global"] = 1
    """The size of the detections' max pooling. Any map that is left above 1 × 1 gives spatial
    reasoning."""
    reasoning_size: Count | Literal["full"] = "full"
    """The side of a reasoning stack. A smaller one slides over the detections, which is partial
    spatial reasoning."""
    stacks: Count = 1
    """The number of reasoning stacks for each class, of which the best counts."""
    pixel_probabilities: bool = False
    """Train the weight of each position (α-CBC), instead of keeping it uniform (Ø-CBC)."""
    priors: bool = False
    """Train the component priors."""
    reasoning_start: Literal["random", "identity", "biased"] = "random"
    """`identity` asks only for a class's own components. `biased` is the paper's start for
    ImageNet."""
    prune_below: Share = 0.0
    """Drop the components whose prior is under this share of the uniform prior."""
    max_per_class: Count | None = None
    """Keep only this many of each class's components, the most important. After this or
    `prune_below`, the last 15% of the epochs refit the model."""
    merge_above: Share = 0.0
    """Before that refit, merge a class's components that are found in each other's places this
    share of the time. 0 merges none."""

    # The loss
    loss: LossName = "margin"
    """The loss function. `smooth` is ours, and the others are the paper's."""
    margins: Annotated[tuple[Margin, ...], Field(min_length=1)] = (0.3,)
    """The margin β. Several, as in `0.1,0.2,0.3`, share the epochs in turn."""
    temperature: Positive = 0.05
    """The temperature of the `smooth` loss."""
    smooth_margin: Margin = 0.0
    """The margin of the `smooth` loss."""
    warmup: Share = 0.0
    """The share of the epochs that come first, with another loss."""
    warmup_loss: LossName = "squared-error"
    """The loss of those epochs."""
    warmup_factor: Positive = 1.0
    """A factor on their learning rate."""
    balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    """At 0 every image weighs the same, and at 1 every class does."""
    repulsion: NonNegative = 0.0
    """The weight of a penalty on components whose cosine exceeds 0.7."""

    # Training
    epochs: Count = 150
    """The number of passes over the training images."""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """The number of images in a step."""
    learning_rate: Positive = 0.003
    """Adam's learning rate."""
    head_factor: Positive = 1.0
    """A factor on the learning rate of the components, detection and reasoning."""
    schedule: Schedule = "plateau"
    """`plateau` multiplies the rate by 0.9 after five epochs with no better validation loss.
    `late-decay` falls to 0 over the second half of training."""
    shift: NonNegative = 2.0
    """Augment by random shifts of up to this many pixels."""
    rotation: NonNegative = 15.0
    """Augment by random rotations of up to this many degrees."""
    zoom: Share = 0.0
    """Augment by random zooms of up to this share of each side."""
    flip: bool = False
    """Augment by mirroring."""
    patch_dropout: Share | Literal["auto"] = 0.0
    """The share of a backbone's cells that is hidden at each step. `auto` hides fewer when the
    parts are small."""
    clean_finish: bool = False
    """Leave out augmentation in the last epoch and in the refit."""
    mixed_precision: bool = False
    """Train the extractor in bfloat16, on a CPU that has it. That is faster, but the weights then
    depend on the processor."""

    # Fine-tuning
    finetune_blocks: Annotated[int, Field(ge=0)] = 0
    """How many of the backbone's last blocks train. `--finetune` sets 3, with one fold."""
    finetune_epochs: Count = 5
    """The number of epochs in which those blocks train."""
    finetune_rate: Positive = 1e-4
    """The peak learning rate of those blocks."""
    finetune_flip: bool = True
    """Mirror images while those blocks train."""

    # Validation
    folds: Annotated[int, Field(ge=1, le=20)] = 1
    """Above 1, calibrate by cross-validation with this many folds, so that the model trains on
    every image. A validation split in the data takes the place of the folds."""
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """With one fold and no validation split, hold out this share of the images."""
    baseline: Literal["softmax", "cnn", "glvq"] = "cnn"
    """The black box that `--baseline` trains from scratch."""
    baseline_rate: Positive | None = None
    """The black box's learning rate. By default, that follows from the model's."""

    @property
    def prunes(self) -> bool:
        return self.prune_below > 0 or self.max_per_class is not None

    @property
    def reads_cells(self) -> bool:
        """Whether a component is one of a backbone's cells, found anywhere in the image."""
        return self.backbone is not None and self.component_size == 1 and self.pooling == "global"

    @property
    def learns_from_marks(self) -> bool:
        return self.reads_cells and not (self.shared_parts or self.finetuning)

    @property
    def reads_tiles(self) -> bool:
        is_mined = self.component_start == "contrast" and self.component_files is None
        return (
            self.learns_from_marks and self.has_thresholds and is_mined and not self.mask_background
        )

    @property
    def has_thresholds(self) -> bool:
        return self.detection == "sigmoid-cosine" and self.pooling == "global"

    @property
    def finetuning(self) -> Finetuning | None:
        schedule = (self.finetune_epochs, self.finetune_rate, self.finetune_flip)
        return Finetuning(self.finetune_blocks, *schedule) if self.finetune_blocks else None

    def jitter(self, images: Tensor) -> Tensor:
        return jitter(
            images, shift=self.shift, rotation=self.rotation, flip=self.flip, zoom=self.zoom
        )

    def describe(self) -> str:
        kind = "full-size" if self.component_size == "full" else "patch"
        if self.backbone is not None:
            state = "fine-tuned" if self.finetuning else "frozen"
            block = f"block {self.depth} of " if self.depth else ""
            what = (
                f"{self.shared_parts} shared parts" if self.shared_parts else f"{kind} components"
            )
            network = f"{what} on {block}the {state} backbone {self.backbone}"
        elif self.extractor == "identity":
            network = f"{kind} components with no extractor"
        else:
            network = f"a Siamese CBC from scratch with {kind} components"
        height, width = self.image_size
        return (
            f"{self.name}: {network}, at {height}x{width} px, for {counted(self.epochs, 'epoch')}"
        )


def require_compatible(recipe: CBCRecipe, *, asked_for: Collection[str]) -> None:
    """Refuse settings that contradict each other, and keys in `asked_for` that have no effect."""
    reasons = [*_contradictions(recipe), *_without_effect(recipe, asked_for)]
    if reasons:
        raise conflict("; ".join(reasons))


def conflict(reason: str) -> InputError:
    return bad_setting(f"These settings don't fit together: {reason}.")


def _contradictions(recipe: CBCRecipe) -> Iterator[str]:
    if recipe.backbone is not None:
        if recipe.extractor != "identity":
            yield "the backbone is the extractor, so extractor must be identity"
        if recipe.component_space == "input":
            yield "a backbone's features are cached, so component_space must be feature"
        if recipe.shift or recipe.rotation or recipe.zoom or recipe.flip or recipe.standardize:
            yield "a backbone's features are cached, so its images can't be moved or standardised"
    elif recipe.whiten:
        yield "whiten is fitted once, so it needs a frozen backbone"
    finetune = argument("finetune", True)
    if recipe.finetuning and recipe.backbone is None:
        yield f"{finetune} trains a backbone's last blocks, so it needs a backbone"
    elif recipe.finetuning and recipe.folds > 1:
        yield f"a fine-tuned backbone has seen every fold, so folds must be 1 (use {finetune})"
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
    if recipe.smoothing > 1 and not (recipe.whiten and recipe.smoothing % 2):
        yield "smoothing is an odd number of cells, and needs whiten=true"
    if recipe.mask_background and recipe.backbone is None:
        yield "mask_background reads a backbone's features, so it needs one"
    if recipe.on_residuals and (not recipe.reads_cells or recipe.finetuning):
        yield "on_residuals needs a frozen backbone, component_size=1 and pooling=global"
    if recipe.on_residuals and (recipe.whiten or recipe.mask_background):
        yield "on_residuals takes the place of whiten and mask_background"
    if recipe.shared_parts:
        yield from _against_shared_parts(recipe)
    if recipe.prune_below and not recipe.priors:
        yield "prune_below judges components by their priors, so it needs priors=true"
    if not recipe.train_components and start == "noise":
        yield "components fixed as noise all look alike; choose another component_start"
    if recipe.baseline == "glvq" and recipe.standardize:
        yield "the GLVQ baseline works on plain pixels, not with standardize"


def _against_shared_parts(recipe: CBCRecipe) -> Iterator[str]:
    """The parts are located in the frozen backbone's own features, and a look is one vector."""
    if not (recipe.reads_cells and recipe.detection == "sigmoid-cosine"):
        yield (
            "shared parts need a backbone, component_size=1, pooling=global and "
            "detection=sigmoid-cosine"
        )
    if recipe.finetuning:
        yield f"{argument('finetune', True)} would move the features that locate shared parts"
    keys = "whiten mask_background on_residuals patch_dropout test_boxes component_files"
    for key in (*keys.split(), "components", "max_per_class", "prune_below"):
        if getattr(recipe, key):
            yield f"{key} is for free patches, not for shared parts"


def _without_effect(recipe: CBCRecipe, asked_for: Collection[str]) -> Iterator[str]:
    losses = {recipe.loss, recipe.warmup_loss if recipe.warmup else recipe.loss}
    has_files, has_convolutions = recipe.component_files is not None, recipe.extractor != "identity"
    convolution_keys = "width activation unit_filters batch_norm pool_first mixed_precision"
    patch_keys = "components_per_class component_start reasoning_start fine_boxes stacks"
    has_component_path = has_convolutions and recipe.component_space == "input"
    finetune = argument("finetune", True)
    needs = (  # the keys, whether they have an effect, and what they need for that
        (convolution_keys, has_convolutions, "a convolutional extractor"),
        ("finetune_epochs finetune_rate finetune_flip", recipe.finetuning, finetune),
        ("depth", recipe.backbone, "a backbone"),
        ("fit_thresholds", recipe.has_thresholds, "detection=sigmoid-cosine and pooling=global"),
        ("test_boxes", recipe.reads_cells, "a backbone, component_size=1 and pooling=global"),
        ("merge_above", recipe.prunes, "max_per_class or prune_below, as it merges before a refit"),
        ("gradient_stop", has_component_path, "components that pass through an extractor"),
        ("components", not has_files, "no component_files, whose number decides"),
        ("components_per_class", not has_files and not recipe.components, "no fixed total"),
        ("component_start", not has_files, "no component_files"),
        (patch_keys, not recipe.shared_parts, "free patches (recipe patches)"),
        ("margins", "margin" in losses, "loss=margin"),
        ("temperature smooth_margin", "smooth" in losses, "loss=smooth"),
        ("warmup_loss warmup_factor", recipe.warmup, "a warmup above 0"),
    )
    for keys, has_effect, need in needs:
        for key in keys.split():
            if key in asked_for and not has_effect:
                yield f"{key} has an effect only with {need}"
