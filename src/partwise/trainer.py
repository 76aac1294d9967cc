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
    """Train a classifier that explains itself.

    Args:
        data: Class folders, a table, IDX files, an .npz, `(images, labels)` or a torch Dataset.
        out: The folder to save the model in. Without it, the model is only in memory.
        test: Test images in any of those forms, if `data` has none.
        from_model: A model or its folder to start from. The new one keeps its view, edits, targets
            and warnings, and reads the data as it did.
        corrections: A table or dict of paths and labels, which overrule `data` or add images.
        method: "cbc", the default, reasons over parts, and "icaps" over concepts.
        backbone: A pretrained extractor's name, folder or module, or "none".
        image_size, recipe, epochs: By default, chosen from the images.
        tile: Read large images in tiles: of this side, or height and width, or with True of the
            usual size. By default tiles are tried where they may help.
        settings: Changes to the recipe, as in docs/reference/settings.md.
        seed: The same seed gives the same model.
        baseline: From scratch, also train a black box to compare with.
        reject_rate, max_error: Abstain on this share of images, or enough to keep to this error.
        positive, min_recall: A class that must not be missed, and the share of it to catch.
        multi_label: An image may have any number of labels, as in docs/guides/labels.md.
        normal: The class of good parts, which may be the only one. What is unlike it is `unusual`.
        false_alarms: The share of those that is expected to get another label; by default, 0.05.
        miss_cost: Instead, how many false alarms a missed defect, or `positive` image, is worth.
        defect_share: With `miss_cost`, the share of parts in use that are defective.
        masks: Where in the images their class shows: a folder, a table's column or a file of
            annotations, as in docs/guides/masks.md.
        roi: A mask's file, or left, top, right and bottom in pixels. Nothing outside it counts.
        mm_per_pixel: The side of a pixel, to give defects' areas in mm².
        finetune: Also train the backbone's last blocks.
        device: "cpu", "cuda", "cuda:1" or "mps".
        distributed: Train with the others that `torchrun` started. All must make this same call.
        value_range: Black and white in images deeper than 8 bits.
        table: How to read a table of labels.
        skip_bad: Leave out unreadable images.
        private: Keep crops and paths of the images out of the model.
        report: Draw report.html.
        resume: Go on with an unfinished run, or refuse if it differs.
        force: Replace a model that is already in `out`.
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
