"""From a model folder's contents to working networks and descriptions."""

import copy
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.data import Preprocessing
from partwise.data.picture import LUMA
from partwise.errors import InputError, ModelError
from partwise.method import Classifier, Recipe, Task
from partwise.registry import method_named
from partwise.results import Info
from partwise.store.config import Config, damaged
from partwise.store.folder import Contents, Scorecard
from partwise.views import Portrait


class Stretch(nn.Module):
    """The preprocessing, for batches that are already tensors in [0, 1]."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.size = (preprocessing.height, preprocessing.width)
        self.channels = preprocessing.channels

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1] > self.channels:
            images = (images * images.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)
        if images.shape[2:] != self.size:
            images = F.interpolate(
                images, self.size, mode="bilinear", antialias=True, align_corners=False
            )
        return images.expand(-1, self.channels, -1, -1)


def recipe_and_task(config: Config) -> tuple[Recipe, Task]:
    size = (config.preprocessing.height, config.preprocessing.width)
    task = Task(config.classes, size, config.input_shape, pretrained=config.backbone is not None)
    return method_named(config.method).parse_recipe(config.settings), task


def restore_classifier(contents: Contents) -> Classifier:
    config = contents.config
    try:
        method = method_named(config.method)
    except InputError as error:
        raise ModelError(f"{error} Upgrade partwise.", kind=error.kind) from error
    try:
        classifier = method.restore(*recipe_and_task(config), contents.weights)
    except (InputError, KeyError, RuntimeError, ValueError) as error:
        raise damaged(f"its weights don't fit its settings ({error})") from error
    if list(classifier.ids) != [part.id for part in config.parts]:
        raise damaged("its weights don't fit its list of components")
    return classifier


def whole_module(contents: Contents) -> nn.Module:
    """A copy, so that moving or converting it leaves the model's own predictions as they are."""
    stem = copy.deepcopy(contents.backbone) or nn.Identity()
    head = restore_classifier(contents).module
    return nn.Sequential(Stretch(contents.config.preprocessing), stem, head).eval()


@torch.no_grad()
def portraits(contents: Contents, classifier: Classifier) -> dict[int, Portrait]:
    pictures, spans = classifier.pictures(), classifier.spans()
    return {
        part.id: Portrait(
            part.id,
            part.name,
            picture=None if pictures is None else pictures[index].numpy(),
            crops=contents.crops.get(part.id),
            span=None if spans is None else tuple(spans[index].tolist()),
        )
        for index, part in enumerate(contents.config.parts)
    }


def describe(config: Config, scorecard: Scorecard, folder: Path | None) -> Info:
    metrics, provenance, preprocessing = scorecard.metrics, config.provenance, config.preprocessing
    apart = ("name", "image_size", "backbone")
    return Info(
        model=None if folder is None else str(folder),
        model_id=config.model_id,
        format_version=config.format_version,
        partwise_version=provenance.partwise_version,
        method=config.method,
        classes=config.classes,
        components=len(config.parts),
        backbone=config.backbone.name if config.backbone else None,
        image_size=(preprocessing.height, preprocessing.width),
        channels=preprocessing.channels,
        value_range=preprocessing.value_range,
        recipe=config.settings["name"],
        settings={key: value for key, value in config.settings.items() if key not in apart},
        epochs=config.settings["epochs"],
        seed=provenance.seed,
        data=provenance.data,
        training_images=provenance.training_images,
        created=provenance.created,
        scored_on=scorecard.scored_on,
        scored_images=metrics.images if metrics else 0,
        accuracy=metrics.accuracy if metrics else None,
        accuracy_interval=metrics.accuracy_interval if metrics else None,
        balanced_accuracy=metrics.balanced_accuracy if metrics else None,
        baseline=scorecard.baseline,
        baseline_accuracy=scorecard.baseline_accuracy,
        warnings=provenance.warnings,
        rejected_share=metrics.rejected_share if metrics else None,
        accuracy_when_accepted=metrics.accuracy_when_accepted if metrics else None,
    )
