from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.analysis.attack.results import AttackScore, Robustness
from partwise.apps.cli import options
from partwise.apps.cli.outputs import require_page_replaceable, write_file
from partwise.apps.cli.printing import print_json, print_table, say
from partwise.core.wording import counted, percent


def attack(
    model: options.ModelFolder,
    data: options.Data,
    limit: Annotated[
        int | None,
        Option(
            metavar="N", help="How many images to attack. By default, as many as take some minutes."
        ),
    ] = None,
    effort: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Multiplies every attack's number of steps. More effort finds smaller changes, "
            "and takes longer.",
        ),
    ] = None,
    out: options.Page = Path("attack.html"),
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
    table: options.Table = None,
    skip_bad: options.SkipBad = False,
) -> None:
    """Find the smallest changes to images that fool a model.

    It runs adversarial attacks on test images, and also counts how many of the changed images the
    model would hand to a person.
    """
    require_page_replaceable(out, "attack", force=force)
    result = partwise.load(model).attack(
        data, limit=limit, effort=effort, seed=seed, table=table, skip_bad=skip_bad
    )
    write_file(out, result.to_html())
    if json:
        print_json(result.to_dict() | {"page": str(out)})
    else:
        _print_robustness(result)


def _print_robustness(result: Robustness) -> None:
    images = counted(result.images, f"{result.scored_on} image")
    say(f"Attacked {images}, of which the model got {percent(result.accuracy)} right before.")
    _print_attacks("attack", result.attacks)
    if result.against_reject_rule:
        _print_attacks("attack that also avoids being handed over", result.against_reject_rule)
    say()
    rules = [
        (row.rule, *map(percent, (row.right, row.wrong, row.adversarial))) for row in result.rules
    ]
    say("The share that each rule hands to a person:")
    print_table([("rule", "right answers", "wrong answers", "attacked images"), *rules])
    stickers = result.stickers
    say()
    say(
        f"Stickers turned {stickers.fooled} of {stickers.images} right answers wrong, and "
        f"{stickers.rejected} of those are handed to a person."
    )
    if result.certificates_broken is not None:
        say(f"{result.certificates_broken} adversarial images lie inside a certified radius.")


def _print_attacks(title: str, scores: Sequence[AttackScore]) -> None:
    rows = [(title, "norm", "succeeded", "median change", "accuracy")]
    for score in scores:
        median = "none found" if score.median_distance is None else f"{score.median_distance:.3g}"
        accuracy = f"{percent(score.threshold_accuracy)} up to {score.threshold:g}"
        rows.append((score.title, score.norm, percent(score.success), median, accuracy))
    say()
    print_table(rows, text_columns=2)
