"""Every setting of a CBC. docs/settings.md explains each one."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from partwise.core.augmentation import jitter
from partwise.core.learner import Schedule
from partwise.core.method import Finetuning
from partwise.core.settings import Count, NonNegative, Positive, Share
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
class Recipe:
    """The defaults are the paper's standard setting (Sec. E.1) with its MNIST extractor."""

    name: str
    image_size: tuple[int, int]
    backbone: str | None = None
    depth: Count | None = None

    extractor: ExtractorName = "four-layer"
    width: Annotated[float, Field(gt=0, le=16)] = 1.0
    activation: Activation = "swish"
    unit_filters: bool = True
    batch_norm: BatchNorm = False
    pool_first: bool = False
    standardize: bool = False
    whiten: bool = False

    components: Count | None = None
    components_per_class: Count = 1
    component_size: Count | Literal["full"] = "full"
    component_space: Space = "input"
    component_start: ComponentStart = "noise"
    component_files: str | None = None
    train_components: bool = True
    gradient_stop: bool = True

    detection: DetectionName = "cosine"
    fit_thresholds: bool = False
    fine_boxes: bool = False
    test_boxes: bool = False
    pooling: Count | Literal["global"] = 1
    reasoning_size: Count | Literal["full"] = "full"
    stacks: Count = 1
    pixel_probabilities: bool = False
    priors: bool = False
    reasoning_start: Literal["random", "identity", "biased"] = "random"
    prune_below: Share = 0.0
    max_per_class: Count | None = None
    merge_above: Share = 0.0

    loss: LossName = "margin"
    margins: Annotated[tuple[Margin, ...], Field(min_length=1)] = (0.3,)
    temperature: Positive = 0.05
    smooth_margin: Margin = 0.0
    warmup: Share = 0.0
    warmup_loss: LossName = "squared-error"
    warmup_factor: Positive = 1.0
    balance: Annotated[float, Field(ge=0, le=1)] = 0.0
    repulsion: NonNegative = 0.0

    epochs: Count = 150
    batch_size: Annotated[int, Field(ge=2)] = 128
    learning_rate: Positive = 0.003
    head_factor: Positive = 1.0
    schedule: Schedule = "plateau"
    shift: NonNegative = 2.0
    rotation: NonNegative = 15.0
    zoom: Share = 0.0
    flip: bool = False
    patch_dropout: Share | Literal["auto"] = 0.0
    clean_finish: bool = False
    mixed_precision: bool = False

    finetune_blocks: Annotated[int, Field(ge=0)] = 0
    finetune_epochs: Count = 5
    finetune_rate: Positive = 1e-4
    finetune_flip: bool = True

    folds: Annotated[int, Field(ge=1, le=20)] = 1
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    baseline: Literal["softmax", "cnn", "glvq"] = "cnn"
    baseline_rate: Positive | None = None

    @property
    def prunes(self) -> bool:
        return self.prune_below > 0 or self.max_per_class is not None

    @property
    def reads_cells(self) -> bool:
        """Whether a component is one of a backbone's cells, found anywhere in the image."""
        return self.backbone is not None and self.component_size == 1 and self.pooling == "global"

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
            network = f"{kind} components on {block}the {state} backbone {self.backbone}"
        elif self.extractor == "identity":
            network = f"{kind} components with no extractor"
        else:
            network = f"a Siamese CBC from scratch with {kind} components"
        height, width = self.image_size
        return f"{self.name}: {network}, at {height}x{width} px, for {self.epochs} epochs"
