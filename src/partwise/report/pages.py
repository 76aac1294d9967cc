"""Single-file pages: no script, and nothing from the network."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import PurePath

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from partwise.console import printable
from partwise.findings import Audit, Robustness
from partwise.report import drawing
from partwise.report.concerns import concerns
from partwise.report.digest import FOR_LABEL, FOR_RIVAL, Digest
from partwise.report.summary import Report
from partwise.results import Explanation, Failure, Info
from partwise.views import AuditPictures, Figure, Portrait, Tile
from partwise.wording import confidence_text, percent, rejection_text, setting_text


def report_page(report: Report) -> str:
    mistakes = [(one.truth, Digest.of(one.explanation)) for one in report.mistakes or ()]
    return _render(
        "report.html",
        report=report,
        info=report.info,
        metrics=report.metrics,
        mistakes=mistakes,
        portraits=report.portraits.values(),
    )


def explanations_page(results: Sequence[Explanation | Failure]) -> str:
    digests = [Digest.of(one) for one in results if isinstance(one, Explanation)]
    failures = [one for one in results if isinstance(one, Failure)]
    return _render(
        "explanations.html", digests=digests, failures=failures, portraits=_shown(digests)
    )


def audit_page(audit: Audit, info: Info, layout: str, pictures: AuditPictures) -> str:
    listed = [*concerns(audit), *(one for one in info.warnings if "shortcut" not in one)]
    return _render(
        "audit.html", audit=audit, concerns=listed, layout=layout, pictures=pictures, portraits=[]
    )


def attack_page(
    result: Robustness,
    charts: Sequence[Figure],
    examples: Sequence[tuple[str, Explanation, Explanation]],
) -> str:
    """Each example is a title, and an explanation before and after the attack."""
    pairs = [(title, Digest.of(before), Digest.of(after)) for title, before, after in examples]
    portraits = _shown(digest for _, *digests in pairs for digest in digests)
    return _render("attack.html", result=result, charts=charts, pairs=pairs, portraits=portraits)


def routes_page(schema: Mapping[str, object]) -> str:
    return _render("routes.html", schema=schema, portraits=[])


def stylesheet() -> str:
    return _render("style.css")


def notebook_view(explanation: Explanation) -> str:
    digest = Digest.of(explanation)
    return _render("notebook.html", digest=digest, portraits=_shown([digest]))


def figure_page(figure: Figure) -> str:
    return _render("figure.html", figure=figure, portraits=[])


def _shown(digests: Iterable[Digest]) -> list[Portrait]:
    portraits = {
        item.id: digest.illustrations.portraits[item.id]
        for digest in digests
        for _, item in digest.shown
    }
    return list(portraits.values())


def _render(template: str, **context: object) -> str:
    return _environment().get_template(template).render(**context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("partwise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        # By content, as one notebook may show components of several models.
        "anchor": lambda crops: f"crops-{hashlib.sha256(crops).hexdigest()[:12]}",
        "basename": lambda path: PurePath(path).name,
        "confidence": confidence_text,
        "confusion_uri": lambda rows: drawing.data_uri(drawing.confusion_image(np.array(rows))),
        "dots": drawing.dots,
        "form": lambda figure: type(figure).__name__,
        "percent": percent,
        "picture_uri": lambda picture: _tile_uri(Tile(picture)),
        "plot": drawing.plot,
        "rejection": rejection_text,
        "setting": setting_text,
        "signed": lambda value: f"{value:+z.3f}".replace("-", "−"),
        "short": lambda value: f"{value:+z.2f}".replace("-", "−"),
        "thousands": "{:,}".format,
        "tile_uri": _tile_uri,
        "uri": lambda picture: Markup(drawing.data_uri(picture)),
    }
    environment.globals |= {"FOR_LABEL": FOR_LABEL, "FOR_RIVAL": FOR_RIVAL}
    return environment


def _tile_uri(tile: Tile) -> Markup:
    return Markup(drawing.data_uri(drawing.tile_image(tile)))
