from itertools import zip_longest
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options
from partwise.apps.cli.outputs import GeoJsonFiles, Output, output_for, require_mask_folder
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import noting_failures
from partwise.core.console import log
from partwise.core.results import Evidence, Explanation
from partwise.inference.tiles.options import parse_tile
from partwise.inference.tiles.results import TiledExplanation, TiledPrediction


def explain(
    model: options.ModelOrFile,
    inputs: options.Inputs,
    out: Annotated[
        Path | None,
        Option(
            metavar="PAGE.html|FIGURE.pdf|.svg|DIR",
            help="Also write pictures: a web page, a PDF or SVG figure of one image, or a folder "
            "with a PNG for each image.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="CLASS",
            help="Say why the label won over this class, instead of over the runner-up.",
        ),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With a multi-label model, also explain this label, even where an image doesn't "
            "get it.",
        ),
    ] = None,
    masks: Annotated[
        bool,
        Option(
            "--masks",
            help="With a folder as --out, also write a mask of each image's unusual regions. The "
            "model needs a normal class.",
        ),
    ] = False,
    device: options.Device = "cpu",
    force: options.Force = False,
    json: options.Json = False,
    tile: options.Tile = None,
    overlap: options.Overlap = 0,
    normal: options.TileNormal = None,
    false_alarms: options.TileFalseAlarms = None,
    keep_blank: options.KeepBlank = False,
    geojson: options.GeoJson = None,
) -> None:
    """Say why each image gets its label.

    It lists the evidence for the label and against it, with the place of each piece in the image.
    The pieces add up to the gap between the label's score and the runner-up's.
    """
    if masks:
        require_mask_folder(out, tile)
    outputs: list[Output] = [GeoJsonFiles(geojson, inputs, tile)] if geojson else []
    if out:
        outputs.append(output_for(out, inputs, tile=tile, force=force, masks=masks))
    results = partwise.load(model, device=device).explain_each(
        inputs,
        against=against,
        label=label,
        on_error="keep",
        pictures=out is not None,
        tile=parse_tile(tile),
        overlap=overlap,
        normal=normal,
        false_alarms=false_alarms,
        keep_blank=keep_blank,
    )
    with noting_failures() as note:
        for result in results:
            note(result)
            for output in outputs:
                output.add(result)
            if json:
                print_json(result.to_dict())
            elif isinstance(result, TiledExplanation):
                _print_regions(result)
                deciding = result.regions[result.decided_by]
                box = ",".join(map(str, deciding.box))
                _print_explanation(f"Region {result.decided_by} ({box})", deciding)
            elif isinstance(result, Explanation):
                _print_explanation(result.path, result)
        for output in outputs:
            output.finish()
        if out is None and not json:
            log.info("To see this with pictures, add --out why.html.")


def _print_regions(result: TiledPrediction) -> None:
    from partwise.report.regions.legend import advice, legend, tiling_text, whole_headline

    say(f"{result.path}: {'. '.join(whole_headline(result))}")
    if remedy := advice(result):
        say(remedy)
    say(f"{tiling_text(result)}:")
    rows = [(f"  {row.name}", row.tiles, row.share) for row in legend(result)]
    print_table([("  class", "tiles", "area"), *rows])
    say()


def _print_explanation(name: str | None, explanation: Explanation) -> None:
    from partwise.decision.sentences import headline

    answer, detail = headline(explanation)
    say(f"{name}: {answer}{';' if explanation.rejected else ','} {detail}")
    if explanation.decision:
        _print_decision(explanation)
    for why in explanation.per_label.values() or [explanation]:
        _print_reasons(why)


def _print_decision(explanation: Explanation) -> None:
    from partwise.report.short_explanation import area_text, decision_text, defect_noun

    say(decision_text(explanation) + (":" if explanation.defects else "."))
    rows = [
        (f"  {x.label}", ",".join(map(str, x.box)), area_text(x), f"{x.strength:.2f}")
        for x in explanation.defects or ()
    ]
    if rows:
        header = (f"  {defect_noun(explanation)}", "box", "area", "strength")
        print_table([header, *rows], text_columns=2)


def _print_reasons(explanation: Explanation) -> None:
    from partwise.decision.sentences import ITEMS_SHOWN, by_part
    from partwise.report.short_explanation import state_of

    say(explanation.sentence)
    items = by_part(explanation)
    shown, folded = items[:ITEMS_SHOWN], items[ITEMS_SHOWN:]
    noun, measure = "component", "detection"
    if any(item.part for item in shown):
        noun, measure = "part", "similarity"
    elif shown and shown[0].kind == "concept":
        noun, measure = "concept", "value"
    rows: list[tuple[str, ...]] = [("  id", noun, "is", "box", measure, "contribution")]
    for item in shown:
        box = ",".join(map(str, item.box or ()))
        figures = ("" if item.value is None else f"{item.value:.2f}", f"{item.contribution:+.4f}")
        name = item.name + " (suggested)" * (item.named_by == "model")
        row = (f"  #{item.id}" * (item.id >= 0), name, state_of(item), box, *figures)
        rows.append(("", item.name, "", "", "", figures[1]) if item.kind == "threshold" else row)
    if folded:
        others = sum(item.contribution for item in folded)
        rows.append(("", f"{len(folded)} more", "", "", "", f"{others:+.4f}"))
    rows.append(("", "gap between the two scores", "", "", "", f"{explanation.margin:+.4f}"))
    if any(item.typical for item in shown):
        rows = _with_typical(rows, shown, explanation)
    print_table(rows, text_columns=4)
    say()


def _with_typical(
    rows: list[tuple[str, ...]], shown: list[Evidence], explanation: Explanation
) -> list[tuple[str, ...]]:
    """Two more columns, with each concept's usual value in the label and in its rival."""
    titles = (f"typical of {name}" for name in (explanation.label, explanation.against))
    cells = [tuple(f"{value:.2f}" for value in item.typical or ()) for item in shown]
    added = zip_longest(rows, [tuple(titles), *cells], fillvalue=())
    return [(*row, *(typical or ("", ""))) for row, typical in added]
