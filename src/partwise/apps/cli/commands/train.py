from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.printing import print_next_steps, print_outcome
from partwise.apps.cli.running import is_leader
from partwise.inference.tiles.options import parse_tile

CONTINUING = "Going on from earlier work"


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    private: Annotated[
        bool,
        Option(
            "--private", help="Keep crops and paths of your images out of the model and its report."
        ),
    ] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
    _verbose: options.Verbose = False,
    json: options.Json = False,
    test: options.Test = None,
    multi_label: options.MultiLabel = False,
    masks: options.Masks = None,
    roi: options.Roi = None,
    value_range: options.Range = None,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
    reject_rate: options.RejectRate = None,
    max_error: options.MaxError = None,
    positive: options.Positive = None,
    min_recall: options.MinRecall = None,
    normal: options.Normal = None,
    false_alarms: options.FalseAlarms = None,
    miss_cost: options.MissCost = None,
    defect_share: options.DefectShare = None,
    mm_per_pixel: options.MmPerPixel = None,
    from_model: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="MODEL",
            help="Train this model further, and keep its edits and targets. DATA must hold its "
            "old images as well as any new ones.",
            rich_help_panel=CONTINUING,
        ),
    ] = None,
    corrections: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="A table of paths and labels, such as a filled-in one from `review`. It "
            "overrules DATA's labels, and may add images.",
            rich_help_panel=CONTINUING,
        ),
    ] = None,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="Go on with an interrupted run. If its data or options differ, stop instead of "
            "starting again.",
            rich_help_panel=CONTINUING,
        ),
    ] = False,
    method: Annotated[
        str | None,
        Option(
            metavar="cbc|icaps",
            help="How the model explains itself: by the parts of an image that it finds (cbc, the "
            "default), or by concepts that it measures (icaps).",
            rich_help_panel=options.MODEL,
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME|DIR|none",
            help="The pretrained network that reads the images: a transformers or timm model, by "
            "name or folder. `none` trains from scratch. By default, facebook/dinov2-small for "
            "all but tiny images.",
            rich_help_panel=options.MODEL,
        ),
    ] = None,
    image_size: Annotated[
        str | None,
        Option(
            metavar="N|HxW",
            help="The size in pixels at which images are read. A larger one shows finer detail, "
            "and takes longer. By default, chosen from the images.",
            rich_help_panel=options.MODEL,
        ),
    ] = None,
    tile: Annotated[
        str | None,
        Option(
            metavar="[N|HxW]",
            help="Read large images in tiles of this size in pixels, instead of shrinking them. "
            "Without a value, about 224. By default, tiles are tried where they may help.",
            rich_help_panel=options.MODEL,
        ),
    ] = None,
    finetune: Annotated[
        bool,
        Option(
            "--finetune",
            help="Also train the backbone's last blocks. It is much slower, and may help with "
            "images unlike everyday photographs.",
            rich_help_panel=options.MODEL,
        ),
    ] = False,
    baseline: Annotated[
        bool,
        Option(
            "--baseline",
            help="When training from scratch, also train an ordinary classifier to compare with, "
            "which doubles the time. A model on a backbone always gets one.",
            rich_help_panel=options.MODEL,
        ),
    ] = False,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A named set of training settings, such as parts, patches or scratch. By "
            "default, chosen from the images.",
            rich_help_panel=options.MODEL,
        ),
    ] = None,
    settings: options.Settings = None,
    epochs: options.Epochs = None,
) -> None:
    """Train a classifier, and save it with a report.

    Only DATA and --out are needed. partwise chooses how to look at the images, trains, and measures
    the model on the test split or, without one, on images held out of training. Open report.html in
    the model's folder to see how it did.
    """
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
        if not json:
            print_next_steps(out)
