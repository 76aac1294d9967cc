"""`partwise review`: the training labels in doubt, or the new images to label next."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch

from partwise.analysis.review.held_out import keys_of_tests
from partwise.analysis.review.results import Review, ReviewItem
from partwise.analysis.review.selection import choose
from partwise.analysis.unlabelled import named, read_images
from partwise.core.console import log, silenced
from partwise.core.errors import InputError, bad_setting
from partwise.core.processes import ProcessGroup
from partwise.core.results import Prediction
from partwise.core.wording import argument, counted, percent
from partwise.data.large.overview import read_image
from partwise.data.names import TEST
from partwise.data.sources.corrections import full_name
from partwise.data.spec import DataRequest
from partwise.decision.abstention import UNFAMILIAR
from partwise.decision.base import Decision
from partwise.decision.sentences import headline
from partwise.inference.inputs import Pending
from partwise.report.illustration import thumbnail
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.store.history import NO_KEYS
from partwise.training.diagnostics.opinions import Opinion, kept_opinions, opinions_on

DEFAULT_BATCH = 20
SURE_FROM = 0.9
MOST_PICTURED = 200


def review_labels(
    bundle: ModelBundle, limit: int | None, data: DataRequest, processes: ProcessGroup
) -> Review:
    """The data are read only if they are given, or if the model's saved predictions miss some."""
    _require_positive(limit)
    config, opinions = bundle.config, kept_opinions(bundle)
    covers_all = bool(opinions) and config.decision.fitted_on == "out-of-fold"
    if data.source is not None or (config.data.is_at_hand and not covers_all):
        with bundle.encoded(data, processes, as_training=True) as encoded:
            found = opinions_on(bundle, encoded, chosen := encoded.dataset.splits != TEST)
        read = encoded.dataset.images.read
        if unjudged := np.count_nonzero(encoded.survey.readable & chosen) - len(found):
            log.warning(
                "%s can't be checked. The model trained on those images, so they could only be "
                "compared with similar ones, and their class looks too much like another.",
                counted(int(unjudged), "label"),
            )
        opinions = list(found.values())
        images = [Pending(opinion.path, partial(read, row)) for row, opinion in found.items()]
    else:
        _check_kept(bundle, opinions, covers_all=covers_all)
        reread = partial(read_image, reduce_above=bundle.config.preprocessing.reduce_above)
        images = [Pending(x.path, partial(reread, x.path, x.path)) for x in opinions]
    disputed = sum(opinion.disputes for opinion in opinions)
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
    test_keys: np.ndarray | None = None,
) -> Review:
    """Training and test images are left out. By default, `test_keys` come from the model's data."""
    _require_positive(limit)
    config, images, embed = bundle.config, named(images), bundle.engine.embeddings
    scored = read_images(bundle, images, processes, skip_bad=skip_bad, describe=embed)
    paths = [full_name(images[position].path or "") for position in scored.positions]
    corrected = [row.path for row in config.data.corrections if Path(row.path).is_absolute()]
    labelled = bundle.history.knows(scored.keys) | np.isin(paths, corrected)
    firsts = np.unique(scored.keys, return_index=True)[1]
    is_test = np.isin(scored.keys, _own_test_keys(bundle) if test_keys is None else test_keys)
    new = np.sort(firsts[~(labelled | is_test)[firsts]])
    outputs, chosen = scored.outputs[new], []
    if len(new):
        is_unfamiliar = config.decision.is_unfamiliar(outputs.scores, outputs.familiarity)
        need = np.where(is_unfamiliar, 1, config.decision.uncertainty(outputs.scores))
        familiarity = None if bundle.references is None else torch.from_numpy(outputs.familiarity)
        embeddings = torch.from_numpy(scored.described[new])
        chosen = choose(embeddings, familiarity, torch.tensor(need).float(), limit or DEFAULT_BATCH)
    shown = [images[scored.positions[new[at]]] for at in chosen]
    items = tuple(
        _to_label(config.prediction(image.path, outputs[at : at + 1]), config.decision)
        for image, at in zip(shown, chosen, strict=True)
    )
    summary = f"Label {len(items):,} of the {counted(len(new), 'new image')} next."
    summary = summary if len(new) or not paths else "There is nothing new to label."
    if tests := np.count_nonzero(is_test):
        summary += (
            f" Left out {counted(int(tests), 'test image')}, which must stay out of training."
        )
    if known := len(paths) - len(new) - tests:
        summary += f" Left out {counted(int(known), 'duplicate or already labelled image')}."
    draw = partial(_page, bundle, "Images to label next", shown)
    return Review(config.model_id, len(new), summary, items, scored.failures, _draw=draw)


def _own_test_keys(bundle: ModelBundle) -> np.ndarray:
    """Empty if the data are gone, or the model doesn't say where they are."""
    with suppress(InputError), silenced(logging.WARNING):
        dataset, _ = bundle.config.open_data(DataRequest(), as_training=True)
        return keys_of_tests(dataset, bundle.config.preprocessing.reduce_above)
    return NO_KEYS


def _in_doubt(opinion: Opinion) -> ReviewItem:
    reason = "disputed" if opinion.disputes else "unsure"
    return ReviewItem(
        opinion.path, reason, opinion.label, opinion.suggested, opinion.confidence, opinion.message
    )


def _to_label(found: Prediction, decision: Decision) -> ReviewItem:
    if not set(found.labels) <= set(decision.train_classes):
        reason, message = "unusual", "It has an unusual region that matches no known defect."
    elif found.reject_reason == UNFAMILIAR:
        reason, message = "unfamiliar", "It is unlike the training images."
    elif found.rejected or found.confidence < SURE_FROM:
        reason, message = "uncertain", _doubt(found, decision)
    else:
        reason, message = "varied", "It adds variety: no other image in this list is like it."
    return ReviewItem(found.path or "", reason, None, found.label, found.confidence, message)


def _doubt(found: Prediction, decision: Decision) -> str:
    if not found.calibrated:
        return f"It is near the threshold: {headline(found)[1]}."
    chances = np.array([list((found.probabilities or {}).values())])
    either = (
        f"'{name}' ({percent(decision.chance_of(decision.answer_named(name), chances)[0])})"
        for name in (found.label, found.runner_up)
    )
    return f"It may be {' or '.join(either)}."


def _page(bundle: ModelBundle, title: str, images: Sequence[Pending], review: Review) -> str:
    pictures = [thumbnail(image, bundle.config.preprocessing) for image in images[:MOST_PICTURED]]
    context = {"title": title, "shown": list(zip(review.items, pictures, strict=False))}
    return render("analysis/review/review.html", review=review, most=MOST_PICTURED, **context)


def _check_kept(bundle: ModelBundle, opinions: Sequence[Opinion], *, covers_all: bool) -> None:
    remedy = f"Give the training images with {argument('data')}"
    if not opinions:
        raise InputError(
            "This model keeps no predictions for its training images: it is private, or from an "
            f"earlier release. {remedy}.",
            kind="data_needed",
        )
    if not covers_all:
        log.warning("Only the validation images' labels were checked. %s to check all.", remedy)
    elif (first := Path(opinions[0].path)).is_absolute() and not first.exists():
        log.warning("The training image %s is missing. %s if they have moved.", first, remedy)


def _require_positive(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise bad_setting(f"{argument('limit')} must be at least 1, not {limit}.")
