"""The warnings that an audit shows: about its data, and from the model's training."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise.analysis.audit.results import Check
from partwise.backbones.preparation import PreparedData
from partwise.core.notices import Notice, Subject
from partwise.data.duplicates import image_keys
from partwise.data.notices import data_notices
from partwise.store.bundle import ModelBundle

_FOLDERS = re.compile(r"\S*[/\\]")


def about_data(data: PreparedData) -> list[Notice]:
    found = data_notices(data.dataset, data.survey)
    return [notice for notice in found if not notice.is_about(Subject.CLASSES)]


def from_training(bundle: ModelBundle, data: PreparedData, found: Sequence[Notice]) -> list[Notice]:
    """Those that the model has kept, unless the audit has `found` or measured the same again.

    A message names files, so it changes when they move. The pictures tell which data these are.
    """
    is_here = np.isin(bundle.history.all_trained, image_keys(data.survey.digests))
    are_its_own = 2 * is_here.sum() > len(is_here)

    def identity(notice: Notice) -> tuple[str, str]:
        return notice.kind, "" if are_its_own else _FOLDERS.sub("", notice.message)

    known = set(map(identity, found))
    return [
        replace(notice, message=f"In training: {notice.message}")
        for notice in bundle.config.notices
        if identity(notice) not in known and not notice.is_about(Subject.BEHAVIOUR)
    ]


def not_yet_told(
    caveats: Sequence[Notice], checks: Sequence[Check], leaks: Sequence[str]
) -> list[Notice]:
    """Those that the page shows neither in a check nor in its list of leaks."""
    return [
        notice
        for notice in caveats
        if not any(notice.message in check.message for check in checks)
        and not notice.message.startswith(tuple(leaks))
    ]
