"""`partwise export`: convert, compare with the model itself, and only then write."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from partwise.backbones.grid import Size
from partwise.core.console import log
from partwise.core.errors import PartwiseError, bad_destination, bad_setting
from partwise.core.files import write_atomically
from partwise.core.results import Export
from partwise.core.wording import argument, counted, percent
from partwise.data.limits import Limits
from partwise.data.spec import DataRequest
from partwise.decision.base import Decision
from partwise.inference.inputs import ImageInput, pending_images
from partwise.store.bundle import ModelBundle
from partwise.store.onnx.comparison import (
    LabelledSample,
    OutputPair,
    as_inputs,
    compare,
    labelled_sample,
    synthetic_batches,
)
from partwise.store.onnx.conversion import serialised, to_onnx
from partwise.store.onnx.metadata import open_onnx
from partwise.store.onnx.quantisation import quantise_

TOLERANCE = 1e-3  # A label can then differ only where the gap is below twice this.
MOST_POINTS_LOST = 1
MOST_POINTS_HANDED_OVER = 5  # more, or fewer


def export(
    bundle: ModelBundle,
    out: Path,
    input_size: int | Size | None,
    check: ImageInput,
    data: DataRequest,
    *,
    int8: bool,
    force: bool,
) -> Export:
    if out.is_dir():
        raise bad_destination(
            f"{out} is a folder. Give {argument('out')} a file name ending in .onnx."
        )
    if out.exists() and not force:
        raise bad_destination(f"{out} exists. Pass {argument('force', True)} to replace it.")
    if data.source is not None and not int8:
        raise bad_setting(
            f"{argument('data')} only applies with {argument('int8')}. To compare the file with "
            f"the model on your images, give them with {argument('check')}."
        )
    if bundle.engine.tiles and (int8 or input_size is not None):
        raise bad_setting(
            "A model that was trained on large images can only be exported in float32, and for any "
            f"size of image. Leave out {argument('int8') if int8 else argument('input_size')}."
        )
    size = None if input_size is None else _checked_size(input_size)
    checked = pending_images(check, bundle.engine.reduce_above, grey=bundle.config.expects_grey)
    sample = labelled_sample(bundle.config, data) if int8 else None

    log.info("Converting to ONNX")
    model = to_onnx(bundle, size)
    file, _ = open_onnx(content := serialised(model))
    made_up = synthetic_batches(bundle.config, size)
    inputs = chain(made_up, as_inputs(file, () if sample else checked))
    _require_agreement(outputs := compare(bundle.engine, file, inputs))
    if sample:
        quantise_(model, as_inputs(file, sample.for_ranges, "Calibrating 8-bit ranges"))
        file, _ = open_onnx(content := serialised(model))
        outputs = compare(bundle.engine, file, as_inputs(file, [*sample.images, *checked]))
    differences = outputs.differences()
    result = Export(
        path=str(out),
        bytes=len(content),
        images_checked=len(outputs.file.scores),
        score_difference=differences["scores"],
        contribution_difference=differences["contributions"],
        labels_changed=outputs.changes(bundle.config, "label"),
        rejections_changed=outputs.changes(bundle.config, "rejected"),
    )
    if sample:
        result = _with_accuracies(result, bundle.decision, outputs, sample)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    return result


def _checked_size(size: int | Size) -> Size:
    sides, limits = np.atleast_1d(size), Limits.from_environment()
    if sides.dtype.kind != "i" or sides.shape not in ((1,), (2,)) or sides.min() < 1:
        raise bad_setting(
            f"{argument('input_size')} must be one side, or height and width, each at least 1 "
            f"pixel, not {size}."
        )
    height, width = int(sides[0]), int(sides[-1])
    if height * width > limits.max_pixels:
        raise bad_setting(
            f"{argument('input_size')} has {height * width:,} pixels, and "
            f"{limits.describe('max_pixels')}."
        )
    return height, width


def _require_agreement(outputs: OutputPair) -> None:
    differences = outputs.differences().items()
    if faults := [f"{size:.2g} in {name}" for name, size in differences if not size <= TOLERANCE]:
        raise PartwiseError(
            f"The ONNX file disagrees with the model, by {' and '.join(faults)}, where {TOLERANCE} "
            "is allowed. It was not written. Try the versions of torch and onnxruntime in "
            "partwise's constraints.txt.",
            kind="export_mismatch",
        )


def _with_accuracies(
    result: Export, decision: Decision, outputs: OutputPair, sample: LabelledSample
) -> Export:
    count = len(sample.labels)
    before, after = (decision.metrics(side[:count], sample.labels) for side in outputs)
    images = counted(count, f"{sample.split} image")
    if _points(before.accuracy - after.accuracy) > MOST_POINTS_LOST:
        raise _too_coarse(
            f"the accuracy falls from {percent(before.accuracy)} to {percent(after.accuracy)} on "
            f"{images}, and may fall by at most {MOST_POINTS_LOST} percentage point"
        )
    # If every image becomes unfamiliar, and so is rejected, the accuracy doesn't show it.
    old, new = before.rejected_share, after.rejected_share
    if _points(abs(new - old)) > MOST_POINTS_HANDED_OVER:
        raise _too_coarse(
            f"the share of {images} that is handed to a person goes from {percent(old)} to "
            f"{percent(new)}, and may change by at most {MOST_POINTS_HANDED_OVER} percentage points"
        )
    return replace(
        result,
        scored_on=sample.split,
        scored_images=count,
        accuracy=before.accuracy,
        int8_accuracy=after.accuracy,
    )


def _points(share: float) -> float:
    return round(100 * share, 6)


def _too_coarse(finding: str) -> PartwiseError:
    return PartwiseError(
        f"In 8 bits, {finding}. The file was not written. Export without {argument('int8')}.",
        kind="int8_loss",
    )
