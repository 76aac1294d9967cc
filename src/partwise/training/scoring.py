"""The test stage: how the model does on images that it never trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from partwise.core.notices import Notice
from partwise.core.results import Metrics
from partwise.core.wording import quoted
from partwise.training.calibration import Calibrated
from partwise.training.fitting import Run, Scored

FEW_TO_SCORE = 5


@dataclass(frozen=True)
class Outcome:
    """With too few images to hold any out, it has no scores."""

    scored_on: str
    scored: Scored | None
    metrics: Metrics | None

    def notices(self) -> Iterator[Notice]:
        classes = self.metrics.per_class if self.metrics else {}
        if self.metrics and self.metrics.detection:  # Its own figures say what is unmeasured.
            classes = {name: found for name, found in classes.items() if found.images}
        if few := [name for name, found in classes.items() if found.images < FEW_TO_SCORE]:
            yield Notice(
                "few_images",
                f"Fewer than {FEW_TO_SCORE} {self.scored_on} images stand behind the figures "
                f"for {quoted(few)}, so those can't be trusted.",
                severity="minor",
            )


def score_model(run: Run, model: Calibrated) -> Outcome:
    """On the test images or, without any, on those that calibrated it."""
    scored_on, examples, outputs = run.partition.scored_on, model.unseen, model.outputs
    if test := run.partition.test:
        examples, outputs = test, model.engine.of_examples(test, "Testing")
    if examples is None:
        return Outcome(scored_on, None, None)
    groups, kinds = run.data.dataset.groups_and_kinds(examples.rows)
    metrics = model.decision.metrics(outputs, examples.labels.numpy(), groups, kinds)
    # The groups' names may be patients', so a model doesn't keep them.
    return Outcome(scored_on, Scored(examples, outputs.scores), replace(metrics, per_group={}))
