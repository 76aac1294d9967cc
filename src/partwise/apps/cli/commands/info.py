from partwise.apps.cli import options
from partwise.apps.cli.printing import (
    print_json,
    print_operating_points,
    print_table,
    say,
    score_rows,
)
from partwise.core.wording import counted, setting_text, some


def info(
    model: options.ModelFolder,
    json: options.Json = False,
) -> None:
    """Show a model's classes, scores and settings.

    It also says how the model was made, and repeats the warnings from its training.
    """
    from partwise.store.description import describe
    from partwise.store.folder import read_files

    files = read_files(model.expanduser(), unchecked=())
    about = describe(files.config, files.scorecard, model)
    if json:
        print_json(about.to_dict())
        return
    height, width = about.image_size
    how = "each tile stretched to" if about.view and about.view.tile else "stretched to"
    images = f"{'grey' if about.grey else 'colour'}, {how} {height}x{width} px"
    if about.value_range is not None:
        images += "; deep images run from {:g} to {:g}".format(*about.value_range)
    source = f" from {about.data}" if about.data else ""
    classes = f"{len(about.classes)}: {some(about.classes, 12)}"
    epochs = f", {counted(about.epochs, 'epoch')}" * bool(about.epochs)
    rows = [
        ("Model", f"{about.model_id}, in format {about.format_version}"),
        ("Labels" if about.multi_label else "Classes", classes),
        *score_rows(about),
        *(("Warning", notice.message) for notice in about.caveats),
    ]
    print_table(rows, text_columns=2)
    print_operating_points(about)
    rows = [
        ("Made", f"{about.created}, by partwise {about.partwise_version}"),
        ("Data", counted(about.training_images, "training image") + source),
        ("Images", images),
        *([("Region", _region_text(about.roi))] if about.roi else []),
        *([("Pixel", f"{about.mm_per_pixel:g} mm a side")] if about.mm_per_pixel else []),
        ("Method", f"{about.method}, with {counted(about.components, about.part)}"),
        ("Shared parts", ", ".join(about.shared_parts)),
        ("Recipe", f"{about.recipe}{epochs}, seed {about.seed}"),
        ("Baseline", about.baseline or ""),
        ("View", str(about.view)),
        ("Why this view", about.view_reason),
        *(("Tried", str(candidate)) for candidate in about.candidates),
    ]
    say()
    print_table([row for row in rows if row[1]], text_columns=2)
    say()
    say("Settings: " + " ".join(f"{k}={setting_text(v)}" for k, v in about.settings.items()))


def _region_text(bounds: tuple[float, float, float, float]) -> str:
    return "within {0:.0%} to {2:.0%} of the width, and {1:.0%} to {3:.0%} of the height".format(
        *bounds
    )
