from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_outcome
from partwise.apps.cli.running import is_leader
from partwise.inference.tiles.options import parse_tile


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    test: options.Test = None,
    from_model: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Go on from this model, and keep its edits."),
    ] = None,
    corrections: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Paths and labels that overrule DATA's, or add images."),
    ] = None,
    method: Annotated[
        str | None,
        Option(metavar="cbc|icaps", help="Reason over parts (the default), or over concepts."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME|DIR|none", help="A pretrained extractor, or none to train one."),
    ] = None,
    image_size: Annotated[
        str | None, Option(metavar="N|HxW", help="By default, chosen from the images.")
    ] = None,
    tile: Annotated[
        str | None,
        Option(metavar="[N|HxW]", help="Read large images in tiles. By default, if that helps."),
    ] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="By default, chosen from the images.")
    ] = None,
    settings: options.Settings = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    baseline: Annotated[
        bool, Option("--baseline", help="From scratch, also train a black box to compare with.")
    ] = False,
    reject_rate: options.RejectRate = None,
    max_error: options.MaxError = None,
    positive: options.Positive = None,
    min_recall: options.MinRecall = None,
    multi_label: options.MultiLabel = False,
    normal: options.Normal = None,
    false_alarms: options.FalseAlarms = None,
    miss_cost: options.MissCost = None,
    defect_share: options.DefectShare = None,
    roi: options.Roi = None,
    mm_per_pixel: options.MmPerPixel = None,
    masks: options.Masks = None,
    finetune: Annotated[
        bool, Option("--finetune", help="Also train the backbone's last blocks.")
    ] = False,
    device: options.Device = "auto",
    value_range: options.Range = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    private: Annotated[
        bool, Option("--private", help="Keep crops and paths of your images out of the model.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with an unfinished run, or refuse if it differs.")
    ] = False,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train a classifier, and write it with its report."""
    size = options.parse_size(image_size, "--image-size")
    overrides = options.parse_settings(settings)
    model = partwise.train(
        data,
        out,
        test=test,
        from_model=from_model,
        corrections=corrections,
        method=method,
        backbone=backbone,
        image_size=size,
        tile=parse_tile(tile),
        recipe=recipe,
        settings=overrides,
        epochs=epochs,
        seed=seed,
        baseline=baseline,
        reject_rate=reject_rate,
        max_error=max_error,
        positive=positive,
        min_recall=min_recall,
        multi_label=multi_label,
        normal=normal,
        false_alarms=false_alarms,
        miss_cost=miss_cost,
        defect_share=defect_share,
        roi=roi,
        mm_per_pixel=mm_per_pixel,
        masks=masks,
        finetune=finetune,
        device=device,
        distributed=True,
        value_range=value_range,
        table=table,
        skip_bad=skip_bad,
        private=private,
        resume=resume,
        force=force,
    )
    if is_leader():
        print_outcome(model.info, json)
