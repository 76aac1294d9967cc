"""The calibration stage: fit confidence and the reject rule on images that were not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from partwise.backbones import familiarity
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
from partwise.core.seeding import seeded
from partwise.decision.base import Decision, FittedOn
from partwise.inference.torch_engine import TorchEngine
from partwise.training.fitting import Fit, Run, Scored, scored

FEW_TO_CALIBRATE = 50
BATCH = 512


@dataclass(frozen=True)
class Calibrated:
    engine: TorchEngine
    decision: Decision
    unseen: Examples | None  # None if no image could be held out
    outputs: Outputs  # of those
    notices: list[Notice]


def calibrate(run: Run, fit: Fit) -> Calibrated:
    classifier, training = run.plan.restore(fit.weights), run.partition.training
    folds = [run.plan.restore(weights).module for weights in fit.fold_weights]
    validated = fit.validated or run.validate(classifier.module, folds)
    used = validated or scored(classifier.module, training, "Calibrating")
    engine, clusters = TorchEngine(run.data.encoder, classifier), run.data.survey.clusters
    with seeded(run.plan.seed, "references"):
        references, familiar = _fit_references(engine, training, used, clusters)
    unseen: FittedOn = "out-of-fold" if run.partition.cross_validated else "held-out"
    outputs, groups = Outputs(used.scores, familiar), clusters[used.examples.rows]
    decision, notices = run.decision.fit(
        outputs, used.labels, groups, unseen if validated else "training"
    )
    return Calibrated(
        replace(engine, references=references),
        decision,
        validated.examples if validated else None,
        outputs,
        [*fit.notices, *_roughness(decision), *notices],
    )


def _fit_references(
    engine: TorchEngine, training: Examples, unseen: Scored, clusters: np.ndarray
) -> tuple[Tensor, np.ndarray]:
    """The embeddings that a model keeps, and how familiar the unseen images are to them."""
    sample = training.sample_per_class(familiarity.references_per_class(unseen.scores.shape[1]))
    references = familiarity.as_references(engine.embeddings(sample))
    familiar = [
        familiarity.unseen_familiarity(
            engine.embeddings(batch), clusters[batch.rows], references, clusters[sample.rows]
        )
        for batch in unseen.examples.chunks(BATCH)
    ]
    return references, torch.cat(familiar).numpy()


def _roughness(decision: Decision) -> Iterator[Notice]:
    if decision.fitted_on == "training":
        yield Notice(
            "uncalibrated",
            "No image could be held out, so confidence and the reject rule were fitted on the "
            "training images. Confidence will be too high.",
        )
    elif decision.images < FEW_TO_CALIBRATE:
        message = f"Confidence rests on only {decision.images} unseen images, so it is rough."
        yield Notice("rough_confidence", message, severity="minor")
