"""The calibration stage: fit confidence and the reject rule on images that were not trained on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch import Tensor

from partwise.backbones import familiarity
from partwise.core.examples import Examples
from partwise.core.intervals import CONFIDENCE, conformal_limit
from partwise.core.notices import Notice
from partwise.core.seeding import seeded
from partwise.data.normal import UNUSUAL
from partwise.decision.abstention import fit_rejection
from partwise.decision.base import Calibration, Policy, probabilities
from partwise.inference.engine import Outputs
from partwise.inference.postprocessor import Part, Postprocessor
from partwise.inference.torch_engine import TorchEngine
from partwise.training.fitting import Fit, Run, Scored, scored
from partwise.training.multilabel import fit_labelling, unfitted_caveats

TEMPERATURE_BOUNDS = (1e-5, 10.0)
FEW_TO_CALIBRATE = 50
BATCH = 512


@dataclass(frozen=True)
class Calibrated:
    engine: TorchEngine
    postprocessor: Postprocessor  # with no id yet, and the parts' default names
    unseen: Examples | None  # None if no image could be held out
    outputs: Outputs  # of those
    caveats: list[Notice]


def calibrate(run: Run, fit: Fit, policy: Policy) -> Calibrated:
    classifier, training = run.plan.restore(fit.weights), run.partition.training
    folds = [run.plan.restore(weights).module for weights in fit.fold_weights]
    validated = fit.validated or run.validate(classifier.module, folds)
    used = validated or scored(classifier.module, training, "Calibrating")
    engine = TorchEngine(run.data.encoder, classifier)
    with seeded(run.plan.seed, "references"):
        references, familiar = _fit_references(engine, training, used, run.data.survey.clusters)
    clusters = run.data.survey.clusters[used.examples.rows]
    scores, labels, labelling, caveats = used.scores, used.labels, None, list(fit.caveats)
    if run.plan.task.multi_label:
        labelling, temperature, min_plausible = fit_labelling(scores, labels), 1.0, None
        caveats += unfitted_caveats(run.plan.task.classes, labels)
        # From here on, the two classes are the whole answer and any other.
        scores, labels = labelling.contest(scores), (labelling.given(scores) != labels).any(axis=1)
    else:
        temperature = fit_temperature(scores, labels)
        min_plausible = fit_plausible(scores, labels, temperature, clusters) if validated else 0.0
    rule, broken_promises = fit_rejection(scores, familiar, labels, policy, clusters)
    calibration = Calibration(
        temperature,
        "training"
        if validated is None
        else "out-of-fold"
        if run.partition.uses_folds
        else "held-out",
        len(used.labels),
        min_plausible,
    )
    classes = (*run.plan.task.classes, *[UNUSUAL] * bool(run.data.dataset.normal))
    parts = tuple(Part(one.id, one.name, one.whole_image) for one in classifier.previews())
    return Calibrated(
        replace(engine, references=references),
        Postprocessor(
            model_id="",
            classes=classes,
            parts=parts,
            calibration=calibration,
            rejection=rule,
            alarm=fit.alarm,
            labelling=labelling,
        ),
        validated.examples if validated else None,
        Outputs(used.scores, familiar),
        [
            *caveats,
            *_caveats(calibration),
            *(Notice("broken_promise", one) for one in broken_promises),
        ],
    )


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The temperature under which labels that the model never trained on are likeliest."""
    scores = scores.astype(np.float64)
    rows = np.arange(len(labels))
    rivals = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores).argmax(axis=1)
    # As in Platt scaling, grant one more mistake than was seen: without any, the best temperature
    # would be 0, and every confidence 1.
    doubt = 1 / (len(labels) + 2)

    def surprise(log_temperature: float) -> float:
        logs = log_softmax(scores / math.exp(log_temperature), axis=1)
        return -float(((1 - doubt) * logs[rows, labels] + doubt * logs[rows, rivals]).mean())

    bounds = tuple(map(math.log, TEMPERATURE_BOUNDS))
    return math.exp(minimize_scalar(surprise, bounds=bounds, method="bounded").x)


def fit_plausible(
    scores: np.ndarray, labels: np.ndarray, temperature: float, groups: np.ndarray | None = None
) -> float:
    """The probability that the right class reaches on 95% of new images, by conformal prediction.

    With too few images, or those of one class, it is 0, so that no class is ruled out.
    """
    if np.ptp(labels) == 0:
        return 0.0
    of_label = probabilities(scores, temperature)[np.arange(len(labels)), labels]
    return -(conformal_limit(-of_label, 1 - CONFIDENCE, groups) or 0)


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


def _caveats(calibration: Calibration) -> Iterator[Notice]:
    if calibration.fitted_on == "training":
        yield Notice(
            "uncalibrated",
            "No image could be held out, so confidence and the reject rule were fitted on the "
            "training images. Confidence will be too high.",
        )
    elif calibration.images < FEW_TO_CALIBRATE:
        message = f"Confidence rests on only {calibration.images} unseen images, so it is rough."
        yield Notice("rough_confidence", message, severity="minor")
