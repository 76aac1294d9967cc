"""Checks of the data that the audit rests on."""

from collections.abc import Sequence

import numpy as np

from partwise.analysis.audit.checks.verdict import Finding, Topic
from partwise.analysis.audit.doubts import DOUBTED_FROM
from partwise.analysis.audit.results import Check, DoubtfulLabel
from partwise.backbones.preparation import PreparedData
from partwise.core.notices import Notice, Subject
from partwise.core.wording import argument, counted, some
from partwise.data.duplicates import image_keys
from partwise.data.notices import skipped_images
from partwise.store.bundle import ModelBundle

SPOILT_FROM = 0.1  # The check fails once this share of the tested images has leaked.
LOST_FROM = 0.5
DOUBTFUL_FROM = 0.02

UNSEEN = Topic("unseen", "Leaks", "The figures show how the model does on new images.")
SKIPPED = Topic("skipped", "Skipped files", "The figures cover all the images that were given.")
LABELS = Topic("labels", "Doubtful labels", "Wrong labels can move the figures only a little.")
WARNINGS = Topic("warnings", "Other warnings", "Nothing else puts the figures in doubt.")


def check_unseen(bundle: ModelBundle, data: PreparedData) -> Check:
    unseen, findings = data.unseen, []
    leaks = [found for found in data.survey.problems if found.is_about(Subject.LEAK)]
    paths = {path for leak in leaks for path in leak.paths}
    leaked = np.array([data.dataset.images.name(row) in paths for row in unseen.rows.tolist()])
    seen = leaked | bundle.history.knows(image_keys(data.survey.digests[unseen.rows]))
    if seen.any():
        message = (
            f"At least {seen.sum():,} of the {counted(len(seen), 'tested image')} leaked. Such "
            "an image was used to make the model, or has a copy or its group in another split."
        )
        meaning = "The figures are too good: expect the model to do worse on new images."
        remedy = "Test on images of parts or patients that the model has never seen."
        is_spoilt = seen.mean() >= SPOILT_FROM
        findings.append(Finding("fail" if is_spoilt else "concerns", message, meaning, remedy))
    elif leaks:
        remedy = "Put all copies of an image, and all images of a group, in one split. Train again."
        meaning = "The model's thresholds were set on images that were too easy."
        findings.append(Finding("concerns", leaks[0].message, meaning, remedy))
    elif not (_has_both_splits(data) or _remembers_its_images(bundle)):
        message = (
            "Leaks could not be checked. This model is from an earlier release and keeps no record "
            "of its training images, and these data are not split into training and test images."
        )
        meaning = "If the model trained on some of these images, the figures are too good."
        remedy = "Audit a folder with the training images in train/ and the new ones in test/."
        findings.append(Finding("concerns", message, meaning, remedy))
    elif _had_groups(bundle, data) and not _can_compare_groups(data):
        message = (
            "The images come in groups, such as parts or patients, and the audit could not check "
            "whether a tested image shares its group with a training image."
        )
        meaning = "If the model trained on other images of these groups, the figures are too good."
        remedy = (
            "Audit a folder with the training images in train/ and the new ones in test/, and "
            f"name every image's group, in a table or with {argument('group_pattern')}."
        )
        findings.append(Finding("concerns", message, meaning, remedy))
    if not _has_both_splits(data):
        message = (
            "No tested image is an exact copy of a training image. To look for near copies too, "
            "audit a folder with both train/ and test/."
        )
        return UNSEEN.judge(findings, message)
    groups = "" if data.dataset.groups is None else ", or shares a group with one"
    return UNSEEN.judge(findings, f"No tested image is a known copy of a training image{groups}.")


def _has_both_splits(data: PreparedData) -> bool:
    return data.unseen_split != "train" and bool(data.training)


def _had_groups(bundle: ModelBundle, data: PreparedData) -> bool:
    if bundle.config.format_version < 4:  # Those don't say, so go by the data at hand.
        return data.dataset.groups is not None
    return bundle.config.data.has_groups


def _can_compare_groups(data: PreparedData) -> bool:
    dataset, tested = data.dataset, data.unseen_split
    are_grouped = dataset.count_grouped(tested) == len(dataset.rows(tested))
    return _has_both_splits(data) and are_grouped and dataset.count_grouped("train") > 0


def _remembers_its_images(bundle: ModelBundle) -> bool:
    # Early formats kept only the validation images' digests. With folds, those are all of them.
    is_all_validated = bundle.decision.fitted_on == "out-of-fold" and bundle.history.validated
    return bundle.history.trained is not None or bool(is_all_validated)


def check_skipped(data: PreparedData) -> Check:
    skipped = skipped_images(data.dataset, data.survey)
    tested = (files for files in skipped if files.split == data.unseen_split)
    finding = Finding(
        "fail" if any(files.images >= LOST_FROM * files.of for files in tested) else "concerns",
        f"The audit could not read {some(list(map(str, skipped)), 4)}.",
        "The figures leave out those images, which may be the hard ones.",
        "Repair the files that `check` lists, and audit again.",
    )
    return SKIPPED.judge([finding] if skipped else [], "Every image was read.")


def check_labels(doubts: Sequence[DoubtfulLabel], data: PreparedData) -> Check:
    sure = [doubt for doubt in doubts if doubt.confidence >= DOUBTED_FROM]
    tested = sum(doubt.split == data.unseen_split for doubt in doubts)
    others = sum(doubt.split != data.unseen_split for doubt in sure)
    labels = counted(len(data.unseen), "tested label")
    message = f"The model confidently disagrees with {tested:,} of the {labels}."
    message += f" In the training data, {counted(others, 'label')} may be wrong." * bool(others)
    finding = Finding(
        "concerns",
        message,
        "Either those labels are wrong, or the model makes mistakes with high confidence.",
        "Look at the images below, and correct the labels that are wrong.",
    )
    return LABELS.judge([finding] if tested > DOUBTFUL_FROM * len(data.unseen) else [], message)


def check_warnings(notices: Sequence[Notice]) -> Check:
    """For the notices that no other check has judged."""
    meaning = "The model or its figures may not be what you intended."
    remedy = "Deal with each warning, or note why it doesn't matter here."
    messages = [notice.message for notice in notices if notice.severity != "minor"]
    findings = [Finding("concerns", message, meaning, remedy) for message in messages]
    return WARNINGS.judge(findings, "No other warning affects the figures.")
