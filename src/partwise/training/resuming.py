"""What must not change between an interrupted run and its resumption. Paths may."""

import hashlib

import numpy as np

from partwise.backbones.encoder import Encoder
from partwise.backbones.preparation import PreparedData
from partwise.core.errors import bad_setting
from partwise.data.dataset import Dataset
from partwise.training.plan import Plan


def plan_identity(plan: Plan, encoder: Encoder, dataset: Dataset) -> dict[str, object]:
    """Known before any image is decoded."""
    settings, backbone = plan.settings, encoder.backbone
    settings["backbone"] = backbone and f"the one with checksum {backbone.digest[:8]}"
    return {
        "method": plan.method_name,
        "seed": plan.seed,
        "the model to start from": plan.parent_id,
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
