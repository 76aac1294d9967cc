"""The commands that put a model to the test: audit and attack."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise.cli import options
from partwise.cli.printing import metric_rows, print_json, print_table, say
from partwise.findings import AttackScore, Audit, Robustness
from partwise.wording import percent

SUSPECTS_SHOWN = 10

Page = Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")]


def audit(
    model: options.ModelFolder,
    data: options.Data,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="CLASS/STEM.png, white where the object is.")
    ] = None,
    out: Page = Path("audit.html"),
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_pattern: options.GroupPattern = None,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write one page for the person who must sign a model off."""
    from partwise.report.outputs import require_page_replaceable, write_page

    require_page_replaceable(out, "audit", force=force)
    table = partwise.TableOptions(images, path_column, label_column, group_pattern)
    result = partwise.load(model).audit(data, masks=masks, table=table, skip_bad=skip_bad)
    write_page(out, result.to_html())
    if json:
        print_json(result.to_dict() | {"page": str(out)})
    else:
        _print_audit(result)


def attack(
    model: options.ModelFolder,
    data: options.Data,
    limit: Annotated[
        int | None, Option(metavar="N", help="Images to attack; by default, minutes' worth.")
    ] = None,
    effort: Annotated[
        float | None, Option(metavar="X", help="A factor on every attack's number of steps.")
    ] = None,
    out: Page = Path("attack.html"),
    seed: options.Seed = 0,
    images: options.Images = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Find the smallest changes that fool a model, with and without its reject rule."""
    from partwise.report.outputs import require_page_replaceable, write_page

    require_page_replaceable(out, "attack", force=force)
    table = partwise.TableOptions(images, path_column, label_column)
    result = partwise.load(model).attack(
        data, limit=limit, effort=effort, seed=seed, table=table, skip_bad=skip_bad
    )
    write_page(out, result.to_html())
    if json:
        print_json(result.to_dict() | {"page": str(out)})
    else:
        _print_robustness(result)


def _print_audit(result: Audit) -> None:
    from partwise.report.concerns import concerns

    rows, boxes, pointing = metric_rows(result.metrics), result.faithfulness, result.pointing
    if boxes.images:
        drops = percent(boxes.evidence_drop), percent(boxes.random_drop)
        rows.append(("Hiding boxes", "costs {} of the gap, and {} at random".format(*drops)))
    if pointing is not None:
        shares = percent(pointing.share), percent(pointing.chance)
        rows.append(
            ("Top box on the mask", "{} of right answers, and {} by chance".format(*shares))
        )
    rows.append(("Labels in doubt", f"{len(result.doubtful_labels):,}"))
    rows += [
        ("Suspect", f"#{one.id} {one.name}: {one.reason}")
        for one in result.suspects[:SUSPECTS_SHOWN]
    ]
    if rest := result.suspects[SUSPECTS_SHOWN:]:
        rows.append(("Suspect", f"{len(rest)} more, on the page"))
    rows += [("Concern", concern) for concern in concerns(result)] or [("Concerns", "none")]
    print_table(rows, text_columns=2)


def _print_robustness(result: Robustness) -> None:
    say(f"{result.images:,} {result.scored_on} images, {percent(result.accuracy)} right at first")
    _print_attacks("attack", result.attacks)
    if result.against_reject_rule:
        _print_attacks("against the reject rule", result.against_reject_rule)
    say()
    rules = [
        (one.rule, *map(percent, (one.right, one.wrong, one.adversarial))) for one in result.rules
    ]
    print_table([("rejected by rule", "right", "wrong", "adversarial"), *rules])
    stickers = result.stickers
    say(
        f"\nStickers turned {stickers.fooled} of {stickers.images} right answers wrong, and "
        f"{stickers.rejected} of those are rejected."
    )
    if result.certificates_broken is not None:
        say(f"{result.certificates_broken} adversarial images lie inside a certified radius.")


def _print_attacks(title: str, scores: Sequence[AttackScore]) -> None:
    rows = [
        (
            one.attack,
            one.norm,
            percent(one.success),
            "none found" if one.median_distance is None else f"{one.median_distance:.3g}",
            f"{percent(one.threshold_accuracy)} at {one.threshold:g}",
        )
        for one in scores
    ]
    say()
    print_table([(title, "norm", "succeeded", "median", "accuracy"), *rows], text_columns=2)
