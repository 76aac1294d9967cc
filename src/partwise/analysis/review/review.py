"""`partwise review`: the training labels in doubt, or the new images to label next."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from partwise.analysis.review.results import Review, ReviewItem
from partwise.analysis.review.selection import choose, uncertainty
from partwise.analysis.unlabelled import named, read_images, thumbnail
from partwise.core.arguments import argument
from partwise.core.console import log
from partwise.core.errors import InputError, bad_setting
from partwise.core.processes import ProcessGroup
from partwise.core.results import Prediction
from partwise.core.wording import confidence_text, counted, percent
from partwise.data.decoding import decode
from partwise.data.images import Images
from partwise.data.names import TEST
from partwise.data.sources import Source
from partwise.data.sources.corrections import full_name
from partwise.data.sources.options import TableOptions
from partwise.decision.base import UNFAMILIAR, probabilities
from partwise.inference.inputs import Pending
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.opinions import Opinion, kept_opinions, opinions_on

DEFAULT_BATCH = 20
SURE_FROM = 0.9
MOST_PICTURED = 200
MOST_IN_REPORT = 12


def review_labels(
    bundle: ModelBundle,
    limit: int | None,
    data: "Source | None",
    table: TableOptions | None,
    processes: ProcessGroup,
    *,
    skip_bad: bool,
) -> Review:
    """The data are read only if they are given, or if the kept opinions don't cover them."""
    _require_positive(limit)
    config, opinions, recorded = (
        bundle.config,
        kept_opinions(bundle),
        bundle.config.provenance.data,
    )
    is_whole = bool(opinions) and config.calibration.fitted_on == "out-of-fold"
    if data is None and not is_whole and recorded and Path(recorded).exists():
        data = recorded
    if data is not None:
        with bundle.encoded(
            data, table, None, processes, skip_bad=skip_bad, as_trained=True
        ) as encoded:
            found = opinions_on(bundle, encoded, chosen := encoded.dataset.splits != TEST)
        read = encoded.dataset.images.read
        if unjudged := np.count_nonzero(encoded.survey.readable & chosen) - len(found):
            log.warning(
                "%s can't be checked: the model has no out-of-fold prediction for them, and "
                "their class looks too much like another.",
                counted(int(unjudged), "label"),
            )
        opinions = list(found.values())
        images = [Pending(one.path, partial(read, row)) for row, one in found.items()]
    else:
        _check_kept(bundle, opinions, is_whole=is_whole)
        images = [Pending(one.path, partial(decode, one.path)) for one in opinions]
    disputed = sum(one.disputes for one in opinions)
    items = tuple(map(_in_doubt, opinions[: limit or disputed]))
    summary = f"{disputed:,} of the {counted(len(opinions), 'label')} checked "
    summary += "is in doubt." if disputed == 1 else "are in doubt."
    draw = partial(_page, bundle, "Labels in doubt", images[: len(items)])
    return Review(config.model_id, len(opinions), summary, items, _draw=draw)


def review_images(
    bundle: ModelBundle,
    images: Sequence[Pending],
    limit: int | None,
    processes: ProcessGroup,
    *,
    skip_bad: bool,
) -> Review:
    _require_positive(limit)
    config, images, embed = bundle.config, named(images), bundle.engine.embeddings
    reading = read_images(bundle, images, processes, skip_bad=skip_bad, describe=embed)
    paths = [full_name(images[position].path or "") for position in reading.positions]
    labelled = bundle.knows(reading.keys) | np.isin(
        paths, [one.path for one in config.provenance.corrections if Path(one.path).is_absolute()]
    )
    firsts = np.unique(reading.keys, return_index=True)[1]
    new = np.sort(firsts[~labelled[firsts]])
    outputs, chosen = reading.outputs[new], []
    if len(new):
        need = uncertainty(probabilities(outputs.scores, config.calibration.temperature))
        if (reasons := config.reject_reasons(outputs)) is not None:
            need[reasons == UNFAMILIAR] = 1
        need[outputs.scores.argmax(axis=1) == len(config.train_classes)] = 1
        familiarity = None if bundle.references is None else torch.from_numpy(outputs.familiarity)
        embeddings = torch.from_numpy(reading.described[new])
        chosen = choose(
            embeddings, familiarity, torch.from_numpy(need).float(), limit or DEFAULT_BATCH
        )
    shown = [images[reading.positions[new[at]]] for at in chosen]
    items = tuple(
        _to_label(config.prediction(image.path, outputs[at : at + 1]), config.train_classes)
        for image, at in zip(shown, chosen, strict=True)
    )
    summary = f"Label {len(items):,} of the {counted(len(new), 'new image')} next."
    if known := len(paths) - len(new):
        summary = summary if len(new) else "There is nothing new to label."
        summary += f" Left out as copies, or as labelled already: {known:,}."
    draw = partial(_page, bundle, "Images to label next", shown)
    return Review(config.model_id, len(new), summary, items, reading.failures, _draw=draw)


def report_section(bundle: ModelBundle, opinions: Mapping[int, Opinion], images: Images) -> str:
    """The start of the list, for a model's own report. `opinions` are by row of `images`."""
    disputed = {row: one for row, one in opinions.items() if one.disputes}
    shown = [Pending(None, partial(images.read, row)) for row in islice(disputed, MOST_IN_REPORT)]
    return render(
        "analysis/review/doubts.html",
        checked=bundle.config.calibration.images,
        disputed=len(disputed),
        most=MOST_IN_REPORT,
        is_whole=bundle.config.calibration.fitted_on == "out-of-fold",
        gallery=_gallery(bundle, map(_in_doubt, disputed.values()), shown),
    )


def _in_doubt(opinion: Opinion) -> ReviewItem:
    judge = "Its nearest images say" if opinion.by_neighbours else "Out of training, it is read as"
    message = f"{judge} '{opinion.suggested}' ({confidence_text(opinion.confidence)})"
    message += f"; '{opinion.label}' gets {percent(opinion.support)}." if opinion.disputes else "."
    reason = "disputed" if opinion.disputes else "unsure"
    return ReviewItem(
        opinion.path, reason, opinion.label, opinion.suggested, opinion.confidence, message
    )


def _gallery(bundle: ModelBundle, items: Iterable[ReviewItem], images: Sequence[Pending]) -> str:
    """The first items' pictures, as many as there are `images`."""
    pictures = [thumbnail(image, bundle.config.preprocessing) for image in images]
    return render("analysis/review/gallery.html", shown=list(zip(items, pictures, strict=False)))


def _to_label(one: Prediction, train_classes: Sequence[str]) -> ReviewItem:
    if one.label not in train_classes:
        reason, message = "unusual", "It has an unusual region, which is no known defect."
    elif one.reject_reason == UNFAMILIAR:
        reason, message = "unfamiliar", "It is unlike the training images."
    elif one.rejected or one.confidence < SURE_FROM:
        assert one.probabilities is not None
        chances = [percent(one.probabilities[name]) for name in (one.label, one.runner_up)]
        reason = "uncertain"
        message = f"It may be '{one.label}' ({chances[0]}) or '{one.runner_up}' ({chances[1]})."
    else:
        reason, message = "varied", "It stands for images that the others here don't."
    return ReviewItem(one.path or "", reason, None, one.label, one.confidence, message)


def _page(bundle: ModelBundle, title: str, images: Sequence[Pending], review: Review) -> str:
    pictures = _gallery(bundle, review.items, images[:MOST_PICTURED])
    return render(
        "analysis/review/review.html",
        review=review,
        title=title,
        gallery=pictures,
        most=MOST_PICTURED,
    )


def _check_kept(bundle: ModelBundle, opinions: Sequence[Opinion], *, is_whole: bool) -> None:
    remedy = f"Give the training images with {argument('data')}"
    if not opinions:
        raise InputError(
            "This model keeps no predictions for its training images: it is private, or from an "
            f"earlier release. {remedy}.",
            kind="data_needed",
        )
    if not is_whole:
        log.warning("Only the held-out images' labels were checked. %s to check all.", remedy)
    elif (first := Path(opinions[0].path)).is_absolute() and not first.exists():
        log.warning("%s is gone. %s, if they have moved.", first, remedy)


def _require_positive(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise bad_setting(f"{argument('limit')} must be at least 1, not {limit}.")
