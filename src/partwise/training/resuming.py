"""What must not change between an interrupted run and its resumption. Paths may."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from partwise.backbones.encoder import Encoder
from partwise.backbones.preparation import PreparedData
from partwise.core.console import log, silenced
from partwise.core.errors import TrainingError, bad_setting
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup
from partwise.core.workspace import Workspace
from partwise.data.dataset import Dataset
from partwise.store.destination import Destination, assist, claim
from partwise.training.plan import Plan


def plan_identity(plan: Plan, encoder: Encoder, dataset: Dataset) -> dict[str, object]:
    """Known before any image is decoded."""
    settings, backbone = plan.settings, encoder.backbone
    settings["backbone"] = backbone and f"the one with checksum {backbone.digest[:8]}"
    return {
        "method": plan.method_name,
        "seed": plan.seed,
        "the model to go on from": plan.parent_id,
        "the data's number of images": len(dataset),
        "recipe": settings.pop("name"),
        **settings,
    }


def run_identity(plan: Plan, data: PreparedData) -> dict[str, object]:
    """The same for every process of a run."""

    def digest(*arrays: np.ndarray) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]

    dataset, survey = data.dataset, data.survey
    identity = plan_identity(plan, data.encoder, dataset) | {
        "range": data.encoder.preprocessing.value_range,
        "the data's list of classes": dataset.classes,
        "the data's checksum of images": digest(survey.digests),
        "the data's checksum of labels": digest(dataset.labels),
        "the data's checksum of splits and groups": digest(dataset.splits, survey.clusters),
    }
    if any(other != identity for other in data.workspace.processes.from_all(identity)):
        raise bad_setting(
            "The processes were given different data or settings. Give each the same."
        )
    return identity


@contextmanager
def shared_destination(
    out: Path | None, processes: ProcessGroup, *, force: bool
) -> Iterator[Destination]:
    """Where all processes work, and checkpoints wait. Without `out`, it is temporary."""
    with ExitStack() as stack:
        if out is None:
            out = stack.enter_context(Workspace()).new_folder() / "model"
        if processes.is_leader:
            destination = stack.enter_context(claim(out, force=force))
        processes.from_leader(None)  # Claiming clears the scratch space, so the others wait for it.
        if not processes.is_leader:
            destination = stack.enter_context(assist(out, processes.rank))
            stack.enter_context(silenced())
        if processes != SINGLE_PROCESS:
            log.info("Training on %s", processes)
        try:
            yield destination
        except TrainingError as error:
            if processes.is_leader and error.kind != "process_lost":
                destination.discard_checkpoints()  # Resuming would only diverge again.
            raise
