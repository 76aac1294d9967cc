"""`partwise.train`. The stages are in training/train.py and training/retraining."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from partwise.backbones.loading import given_backbone
from partwise.core.method import RecipeOptions
from partwise.data.roi import RoiLike
from partwise.data.sources import Source
from partwise.data.sources.corrections import Corrections
from partwise.data.sources.options import TableOptions, table_options
from partwise.data.spec import DataRequest
from partwise.decision.targets import Targets
from partwise.model import Model, bundle_of
from partwise.store.bundle import ModelBundle
from partwise.store.folder import read_files
from partwise.store.serialisation import unpack
from partwise.training.devices import join_processes
from partwise.training.job import Job
from partwise.training.plan import checked_size
from partwise.training.retraining.retrain import retrain
from partwise.training.retraining.warm_start import WarmStart
from partwise.training.train import TrainingOptions, train_afresh
from partwise.training.views.scales import checked_tile


def train(
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    test: "Source | None" = None,
    from_model: Model | str | os.PathLike[str] | None = None,
    corrections: Corrections | None = None,
    method: str | None = None,
    backbone: str | os.PathLike[str] | nn.Module | None = None,
    image_size: int | tuple[int, int] | None = None,
    tile: int | tuple[int, int] | bool | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    baseline: bool = False,
    reject_rate: float | None = None,
    max_error: float | None = None,
    positive: str | None = None,
    min_recall: float | None = None,
    multi_label: bool = False,
    normal: str | None = None,
    false_alarms: float | None = None,
    miss_cost: float | None = None,
    defect_share: float | None = None,
    masks: str | os.PathLike[str] | None = None,
    roi: "RoiLike | None" = None,
    mm_per_pixel: float | None = None,
    finetune: bool = False,
    device: str = "auto",
    distributed: bool = False,
    value_range: tuple[float, float] | None = None,
    table: TableOptions | None = None,
    skip_bad: bool = False,
    private: bool = False,
    report: bool = True,
    resume: bool = False,
    force: bool = False,
) -> Model:
    """Train a classifier that explains itself. Only `data` is needed.

    Args:
        data: The labelled images: a folder with one subfolder for each class, a table of paths and
            labels, `(images, labels)`, a DataFrame, or anything else in docs/reference/data.md.
        out: The folder to save the model in. Without it, the model is only in memory.
        test: Test images in any of those forms, if `data` has none. They only score the model.
        from_model: A model, or its folder, to continue from. The new model keeps its backbone,
            image size, edits and targets, and reads the data in the same way.
        corrections: A table or dict of paths and labels, which overrule those of `data` or add
            images. See docs/guides/review.md.
        method: "cbc", the default, reasons over parts of the image. "icaps" reasons over concepts.
        backbone: The pretrained network: a Hugging Face name, a folder or a module. "none" trains
            from scratch. By default, DINOv2-small reads all but very small images.
        image_size: The side, or the height and width, to which images are resized. By default, it
            is chosen from the images.
        tile: Read large images in tiles of this side, or height and width. True takes the usual
            size. By default, tiles are tried where they may help.
        recipe: The name of a set of settings. By default, it is chosen from the images.
        settings: Changes to the recipe, with the keys in docs/reference/settings.md.
        epochs: The number of passes over the training images. By default, the recipe's.
        seed: The same seed gives the same model on the same CPU, versions and number of threads.
        baseline: When training from scratch, also train a black box to compare with. A model on a
            backbone always gets one.
        reject_rate: The share of familiar images to hand to a person. By default, about 0.05.
        max_error: Instead, hand over enough images to keep the error rate of the rest under this.
        positive: A class that must not be missed, for `min_recall`, `false_alarms` or `miss_cost`.
        min_recall: The share of `positive` images that must be found or handed to a person.
        multi_label: An image may have any number of labels. See docs/guides/labels.md.
        normal: The class of good parts, which may be the only class. An image that is unlike all
            classes gets the label `unusual`.
        false_alarms: The share of good parts that you expect to be flagged. By default, 0.05.
        miss_cost: Instead, set the threshold by cost: one missed defect, or `positive` image, costs
            as much as this many false alarms.
        defect_share: With `miss_cost`, the share of parts in production that are defective.
        masks: Masks or boxes that show where each image's class is: a folder, a table's column or a
            file of annotations. See docs/guides/masks.md.
        roi: The region of interest: a mask's file, or left, top, right and bottom in pixels. The
            model ignores everything outside it.
        mm_per_pixel: The side of a pixel in mm, so that defects get an area in mm².
        finetune: Also train the backbone's last blocks, which takes much longer.
        device: "cpu", "cuda", "cuda:1", "mps" or "auto".
        distributed: Train together with the other processes that `torchrun` started. All must make
            this same call.
        value_range: The values of black and white, in images of more than 8 bits.
        table: How to read a table of labels, such as which column holds the paths.
        skip_bad: Leave out unreadable images, instead of stopping.
        private: Keep crops and paths of the images out of the model.
        report: Write report.html into the model's folder.
        resume: Continue an unfinished run into `out`, and refuse if its data or options differ.
        force: Replace a model that is already in `out`.

    Returns:
        The trained model.

    Raises:
        InputError: The data or the arguments can't be used.
        TrainingError: Training started and failed.
    """
    settings = {**(settings or {}), **({} if epochs is None else {"epochs": epochs})}
    named, module = given_backbone(backbone)
    asked = RecipeOptions(recipe, named, checked_size(image_size), settings, finetune)
    options = TrainingOptions(
        method, asked, module, seed, value_range, baseline, checked_tile(tile)
    )
    table = table_options(table, multi_label=multi_label)
    job = Job(
        DataRequest(data, table, skip_bad, test, normal, corrections, masks),
        Targets(
            reject_rate,
            max_error,
            positive,
            min_recall,
            false_alarms,
            miss_cost,
            defect_share=defect_share,
        ),
        join_processes(device, distributed=distributed),
        None if out is None else Path(out),
        force=force,
        resume=resume,
        private=private,
        report=report,
        roi=roi,
        mm_per_pixel=mm_per_pixel,
    )
    if parent := _bundle(from_model):
        return Model(retrain(parent, job, WarmStart(parent, options)), job.out)
    return Model(train_afresh(job, options), job.out)


def _bundle(model: Model | str | os.PathLike[str] | None) -> ModelBundle | None:
    if isinstance(model, Model):
        return bundle_of(model)
    return None if model is None else unpack(read_files(Path(model).expanduser()))
