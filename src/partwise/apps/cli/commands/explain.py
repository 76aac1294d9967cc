from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.apps.cli import options, regions
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.apps.cli.running import noting_failures
from partwise.core.console import log
from partwise.core.results import Explanation
from partwise.inference.tiles.results import TiledExplanation


def explain(
    model: options.ModelOrFile,
    inputs: options.Inputs,
    against: Annotated[
        str | None, Option(metavar="CLASS", help="The class to compare with the label.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="Of several labels, also explain this one.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="PAGE.html|FIGURE.pdf|.svg|DIR",
            help="Write a page, a figure for a paper, or a folder of PNG overlays.",
        ),
    ] = None,
    tile: regions.Tile = None,
    overlap: regions.Overlap = 0,
    normal: regions.Normal = None,
    keep_blank: regions.KeepBlank = False,
    geojson: regions.GeoJson = None,
    masks: Annotated[
        bool, Option("--masks", help="Into that folder, also write where each image is unusual.")
    ] = False,
    device: options.Device = "cpu",
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Say why each image gets its label, and not the runner-up."""
    outputs = regions.outputs_for(out, geojson, inputs, tile=tile, force=force, masks=masks)
    results = partwise.load(model, device=device).explain_each(
        inputs,
        against=against,
        label=label,
        on_error="keep",
        pictures=out is not None,
        tile=tile,
        overlap=overlap,
        normal=normal,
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
                regions.print_regions(result)
                deciding = result.regions[result.decided_by]
                box = ",".join(map(str, deciding.box))
                _print_explanation(f"Region {result.decided_by} ({box})", deciding)
            elif isinstance(result, Explanation):
                _print_explanation(result.path, result)
        for output in outputs:
            output.finish()
        if out is None and not json:
            log.info("To see this with pictures, add --out why.html.")


def _print_explanation(name: str | None, explanation: Explanation) -> None:
    from partwise.decision.sentences import headline

    answer, standing = headline(explanation)
    say(f"{name}: {answer}{';' if explanation.rejected else ','} {standing}")
    for one in explanation.per_label.values() or [explanation]:
        _print_reasons(one)


def _print_reasons(explanation: Explanation) -> None:
    from partwise.decision.sentences import ITEMS_SHOWN

    say(explanation.sentence)
    shown, folded = explanation.evidence[:ITEMS_SHOWN], explanation.evidence[ITEMS_SHOWN:]
    rows = [("  id", "component", "is", "box", "detection", "contribution")]
    if shown and shown[0].kind == "concept":
        rows = [("  id", "concept", "is", "", "value", "contribution")]
    for item in shown:
        box = ",".join(map(str, item.box or ()))
        figures = ("" if item.value is None else f"{item.value:.2f}", f"{item.contribution:+.4f}")
        row = (f"  #{item.id}" * (item.id >= 0), item.name, item.state, box, *figures)
        rows.append(("", item.name, "", "", "", figures[1]) if item.kind == "threshold" else row)
    if folded:
        others = sum(item.contribution for item in folded)
        rows.append(("", f"{len(folded)} more", "", "", "", f"{others:+.4f}"))
    rows.append(("", "gap between the two scores", "", "", "", f"{explanation.margin:+.4f}"))
    print_table(rows, text_columns=4)
    say()
