"""The stages on unseen images: fit confidence and the reject rule, then test the model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones import familiarity
from partwise.core.examples import Examples
from partwise.core.notices import Notice
from partwise.core.outputs import Outputs
from partwise.core.results import Metrics
from partwise.core.seeding import seeded
from partwise.core.wording import quoted
from partwise.decision.base import Decision, FittedOn
from partwise.inference.sensitivity import with_made_up_defects
from partwise.inference.tiled_engine import on_whole_images
from partwise.inference.torch_engine import TorchEngine
from partwise.training.fitting import Fit, Run, Scored, scored
from partwise.training.resaving import resaved
from partwise.training.threshold import with_range

FEW_TO_CALIBRATE = 50
BATCH = 512
FEW_TO_SCORE = 5
RESAVED_IMAGES = 4  # Embeddings all move about equally far, so a few images are enough.


@dataclass(frozen=True)
class Calibrated:
    engine: TorchEngine
    decision: Decision
    unseen: Examples | None  # None if no image could be held out
    outputs: Outputs  # for the unseen images or, without any, the training images
    notices: list[Notice]


def calibrate(run: Run, fit: Fit) -> Calibrated:
    classifier, training = run.plan.restore(fit.weights), run.partition.training
    validated = fit.validated or run.validate_fit(fit)
    used = validated or scored(classifier.module, training, "Calibrating")
    engine, clusters = TorchEngine(run.data.encoder, classifier), run.data.survey.clusters
    with seeded(run.plan.seed, "references"):
        references, familiar = _fit_references(engine, training, used, clusters)
    unseen_as: FittedOn = "out-of-fold" if run.partition.cross_validated else "held-out"
    fitted_on: FittedOn = unseen_as if validated else "training"
    outputs, groups = Outputs(used.scores, familiar), clusters[used.examples.rows]
    decision, allowance = with_range(run.decision, fit), _resaving_allowance(run, engine)
    decision, notices = decision.fit(outputs, used.labels, groups, fitted_on, allowance)
    notices = [*fit.notices, *_calibration_notices(decision), *notices]
    unseen = validated.examples if validated else None
    return Calibrated(replace(engine, references=references), decision, unseen, outputs, notices)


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


@torch.no_grad()
def _resaving_allowance(run: Run, engine: TorchEngine) -> float:
    """The furthest that saving an image again moves its embedding, as 1 minus their cosine."""
    copies = resaved(run.data, run.partition.training, RESAVED_IMAGES)
    if (features := run.data.features) is None or (after := copies.embeddings) is None:
        before = engine.embeddings(copies.originals)
        after = torch.stack([engine.classifier.assess(pixels)[1] for pixels in copies.inputs])
    else:
        before = torch.from_numpy(features.embeddings(copies.originals.rows))
    return (F.normalize(after, dim=2) - F.normalize(before)).square().sum(2).max().item() / 2


def _calibration_notices(decision: Decision) -> Iterator[Notice]:
    if decision.fitted_on == "training":
        yield Notice(
            "uncalibrated",
            "There are too few training images to set any aside for validation, so the model's "
            "confidence is not calibrated, and will be too high. Add more images of each class.",
        )
    elif decision.is_calibrated and decision.images < FEW_TO_CALIBRATE:
        message = (
            "The model's confidence is only a rough guide, since it was calibrated on just "
            f"{decision.images} validation images."
        )
        yield Notice("rough_confidence", message, severity="minor")


@dataclass(frozen=True)
class Outcome:
    """A model's test results. They are None if the images were too few to hold any out."""

    scored_on: str
    scored: Scored | None
    metrics: Metrics | None
    outputs: Outputs | None = None  # for the scored images

    def notices(self) -> Iterator[Notice]:
        classes = self.metrics.per_class if self.metrics else {}
        if self.metrics and self.metrics.detection:  # Untested defects have their own notice.
            classes = {name: figures for name, figures in classes.items() if figures.images}
        if few := [name for name, figures in classes.items() if figures.images < FEW_TO_SCORE]:
            yield Notice(
                "few_images",
                f"The figures for {quoted(few)} can't be trusted, since each comes from fewer "
                f"than {FEW_TO_SCORE} {self.scored_on} images.",
                severity="minor",
            )


def score_model(run: Run, model: Calibrated) -> Outcome:
    """Score on the test images or, without any, on those that calibrated the model."""
    scored_on, examples, outputs = run.partition.scored_on, model.unseen, model.outputs
    if test := run.partition.test:
        examples, outputs = test, model.engine.settled(run.data, test, model.decision, "Testing")
    if examples is None:
        return Outcome(scored_on, None, None)
    metrics = measure_on(run, model.decision, model.engine, examples, outputs)
    return Outcome(scored_on, Scored(examples, outputs.scores), metrics, outputs)


def measure_on(
    run: Run, decision: Decision, engine: TorchEngine, examples: Examples, outputs: Outputs
) -> Metrics:
    dataset, rows = run.data.dataset, examples.rows
    metrics = decision.metrics(outputs, examples.labels.numpy(), *dataset.groups_and_kinds(rows))
    metrics = with_made_up_defects(
        metrics, decision, on_whole_images(engine), dataset.images, rows.tolist()
    )
    return replace(metrics, per_group={})  # Their names may be patients', so no model keeps them.
