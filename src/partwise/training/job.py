"""What every run that makes a model is given, and how it starts, resumes and ends."""

import hashlib
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from partwise.backbones.encoder import Encoder
from partwise.backbones.preparation import PreparedData, prepare
from partwise.core.console import log, silenced
from partwise.core.errors import TrainingError, bad_setting
from partwise.core.notices import log_notices
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup, Workspace
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import Dataset
from partwise.data.names import TEST, TRAIN, VALIDATION
from partwise.data.roi import Roi, RoiLike, read_roi
from partwise.data.spec import DataRequest, DataSpec
from partwise.data.surveying import typical_shape
from partwise.decision.base import Decision
from partwise.decision.kinds import new_decision
from partwise.decision.targets import Targets
from partwise.store.bundle import ModelBundle
from partwise.store.config import fingerprint
from partwise.store.destination import Destination, assist, claim, require_outside
from partwise.training.checkpoints import Checkpoints
from partwise.training.marks import announce_marks
from partwise.training.plan import Plan


@dataclass(frozen=True)
class Job:
    """What `train` and `edit` both take."""

    data: DataRequest
    targets: Targets
    processes: ProcessGroup
    out: Path | None
    force: bool
    resumable: bool = True  # whether its checkpoints outlast an interruption
    resume: bool = False
    private: bool = False
    report: bool = True
    roi: "RoiLike | None" = None  # None keeps a parent model's
    mm_per_pixel: float | None = None

    def __post_init__(self) -> None:
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel < math.inf:
            raise bad_setting(
                f"{argument('mm_per_pixel')} is the side of one pixel in mm, so it must be a "
                f"number above 0, not {self.mm_per_pixel:g}."
            )


@dataclass(frozen=True)
class OpenJob:
    """A job that has claimed its destination and listed its data."""

    job: Job
    dataset: Dataset
    spec: DataSpec
    decision: Decision
    workspace: Workspace
    destination: Destination
    checkpoints: Checkpoints

    def prepare(
        self, plan: Plan, encoder: Encoder, classes: Sequence[str] | None = None
    ) -> PreparedData:
        """Decode and check the images, and resume an interrupted run of the same plan."""
        dataset, resume = self.dataset, self.job.resume
        if self.job.roi is not None:
            encoder = encoder.within(read_roi(self.job.roi, *typical_shape(dataset)[:2]))
        announce_marks(dataset, plan.recipe)
        if resume:
            self.checkpoints.require_same(_plan_identity(plan, encoder, dataset))
        skip_bad = self.spec.skip_bad
        prepared = prepare(dataset, encoder, self.workspace, skip_bad=skip_bad, classes=classes)
        log_notices(prepared.survey.problems)
        if roi := encoder.preprocessing.roi:
            _warn_of_misfits(roi, prepared)
        self.checkpoints.begin(_run_identity(plan, prepared), resume=resume)
        return prepared

    def publish(self, finish: Callable[[], ModelBundle]) -> ModelBundle:
        """Only the leading process finishes and saves the model, and all get it."""
        bundle = finish() if self.job.processes.is_leader else None
        if bundle is not None and self.job.out is not None:
            self.destination.publish(bundle)
        bundle = self.job.processes.from_leader(bundle)
        assert bundle is not None
        return bundle


@contextmanager
def opened(
    job: Job, saved: DataSpec, targets: Targets | None = None, classes: Sequence[str] | None = None
) -> Iterator[OpenJob]:
    """`saved` and `targets` are a parent model's. Its `classes` are given if they can't change."""
    require_outside(job.out, saved.locate(job.data.source), job.data.test, saved.test)
    request = replace(job.data, needs_marks=True)
    with _destination(job) as destination, Workspace(job.processes, destination.scratch) as space:
        dataset, spec = saved.open(request, classes, as_training=True)
        log.info("Data: %s", dataset.layout)
        log.info("%s", _found(dataset))
        decision = new_decision(
            dataset.classes if classes is None or dataset.normal else tuple(classes),
            multi_label=dataset.multi_label,
            normal=dataset.normal,
            asked=job.targets,
            earlier=targets,
        )
        folder = destination.checkpoints if job.resumable else space.new_folder()
        checkpoints = Checkpoints(folder, job.processes)
        yield OpenJob(job, dataset, spec, decision, space, destination, checkpoints)


@contextmanager
def _destination(job: Job) -> Iterator[Destination]:
    """The folder for scratch files and checkpoints. Without `out`, it is temporary."""
    out, processes = job.out, job.processes
    with ExitStack() as stack:
        if out is None:
            out = stack.enter_context(Workspace()).new_folder() / "model"
        if processes.is_leader:
            destination = stack.enter_context(claim(out, force=job.force))
        processes.from_leader(None)  # Claiming clears the scratch space, so the others wait for it.
        if not processes.is_leader:
            destination = stack.enter_context(assist(out, processes.rank))
            stack.enter_context(silenced())
        if processes != SINGLE_PROCESS:
            log.debug("Training on %s", processes)
        try:
            yield destination
        except TrainingError as error:
            if processes.is_leader and error.kind != "process_lost":
                destination.discard_checkpoints()  # Resuming would only diverge again.
            raise


def _found(dataset: Dataset) -> str:
    splits = {"training": TRAIN, "validation": VALIDATION, "test": TEST}
    counts = {name: len(dataset.rows(split)) for name, split in splits.items()}
    images = " and ".join(counted(count, f"{x} image") for x, count in counts.items() if count)
    classes = dataset.train_classes
    kinds = counted(len(classes), "label" if dataset.multi_label else "class")
    normal = f" The good parts are '{dataset.normal}'." * bool(dataset.normal and classes[1:])
    return f"Found {images or 'no images'}, with {kinds}: {some(classes, 6)}.{normal}"


def _warn_of_misfits(roi: Roi, data: PreparedData) -> None:
    if len(data.survey.sizes) > 1:
        log.warning("The images differ in size, so the region of interest is stretched to each.")
    marks = ((row, mark.draw()) for row, mark in enumerate(data.dataset.marks or ()) if mark)
    if rows := [row for row, mask in marks if not mask[roi.stretched(*mask.shape)].any()]:
        log.warning(
            "In %s, the whole mask lies outside the region of interest, where the model doesn't "
            "look: %s. Widen the region, or leave those images out.",
            counted(len(rows), "image"),
            some([data.dataset.images.name(row) for row in rows]),
        )


def _plan_identity(plan: Plan, encoder: Encoder, dataset: Dataset) -> dict[str, object]:
    """What a resumed run must repeat, as far as it is known before any image is decoded."""
    settings, backbone, roi = plan.settings, encoder.backbone, encoder.preprocessing.roi
    tiles = encoder.preprocessing.tiles
    settings["backbone"] = backbone and f"the one with checksum {backbone.digest[:8]}"
    return {
        "method": plan.method_name,
        "seed": plan.seed,
        "the model to start from": plan.parent_id,
        "the region of interest's checksum": roi and fingerprint(roi.runs)[:8],
        "tile": tiles and f"{tiles.height}x{tiles.width}",
        "the data's number of images": len(dataset),
        "recipe": settings.pop("name"),
        **settings,
    }


def _run_identity(plan: Plan, data: PreparedData) -> dict[str, object]:
    """All that a resumed run must repeat, and its processes must share. Paths may differ."""

    def digest(*arrays: np.ndarray) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]

    dataset, survey = data.dataset, data.survey
    marks = [zlib.crc32(mark.draw().tobytes()) if mark else 0 for mark in dataset.marks or ()]
    identity = _plan_identity(plan, data.encoder, dataset) | {
        "range": data.encoder.preprocessing.value_range,
        "the data's list of classes": dataset.classes,
        "the data's checksum of images": digest(survey.digests),
        "the data's checksum of labels": digest(dataset.labels),
        "the data's checksum of masks": digest(np.array(marks, np.uint32)),
        "the data's checksum of splits and groups": digest(dataset.splits, survey.clusters),
    }
    if any(other != identity for other in data.workspace.processes.from_all(identity)):
        raise bad_setting(
            "The processes were given different data or settings. Give each the same."
        )
    return identity
