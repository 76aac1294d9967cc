"""Whether a difference bears on the answers. Without labels, only the model's own signs tell."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from partwise.analysis.drift.differences import Difference, shares_differ
from partwise.core.outputs import Outputs
from partwise.core.wording import percent
from partwise.decision.thresholds import DEFAULT_RATE
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.profile import Profile, Sample

FEW_IMAGES = 20
ALPHA = 0.01  # It is asked only of differences that are beyond chance already.
LEAST_RISE = 0.1


class Effect(NamedTuple):
    affects_answers: bool | None  # None if the images are too few to tell
    message: str


@dataclass(frozen=True)
class Sign:
    """Something that a model does more often when it is out of its depth."""

    action: str  # with {} for the images
    images: np.ndarray  # whether it does so for each image of the batch
    usual: float  # the share of unseen images for which it did when it was trained


@dataclass(frozen=True)
class Signs:
    signs: tuple[Sign, ...]
    training: int  # separate images behind the usual shares
    separate_share: float  # of the batch, in which copies of a picture count as one

    @classmethod
    def of(cls, bundle: ModelBundle, training: Profile, batch: Profile, outputs: Outputs) -> Self:
        decision, metrics = bundle.decision, bundle.scorecard.metrics
        handed_over = decision.reject_reasons(outputs) != ""
        usual = DEFAULT_RATE if metrics is None else metrics.rejected_share
        signs = [Sign("hands {} to a person", handed_over, usual)]
        if decision.flagged_classes:
            before, now = (
                decision.as_answers(profile.labels.values)[:, decision.raises_alarm].any(axis=1)
                for profile in (training, batch)
            )
            signs.append(Sign("flags {}", np.asarray(now), float(before.mean())))
        separate_share = batch.labels.separate / len(handed_over)
        return cls(tuple(signs), training.labels.separate, separate_share)

    def effect(self, difference: Difference, moved: float) -> Effect:
        """Judged on the images that show it. About `moved` images got another class than usual."""
        rows = difference.images
        separate = max(1, round(len(rows) * self.separate_share))
        higher = [x for x in self.signs if x.images[rows].mean() - x.usual >= LEAST_RISE]
        risen = [sign for sign in higher if self._is_beyond_chance(sign, rows, separate)]
        figures = " and ".join(
            sign.action.format(f"{percent(sign.images[rows].mean())} of these images")
            + f" (usually {percent(sign.usual)})"
            for sign in risen or self.signs
        )
        if risen:
            return Effect(True, f"This affects the answers: the model {figures}.")
        if difference.is_beyond_limit:
            return Effect(
                True, "The answers may be wrong: the model was never tested on such images."
            )
        # A batch of one class has a look of its own, but not one that no training image had. And a
        # look can't have moved more answers than there are images that show it.
        if difference.is_new and 0 < moved <= len(rows):
            cause = "since the mix of classes has changed too"
            return Effect(True, f"This may affect the answers, {cause}. The model {figures}.")
        if higher or separate < FEW_IMAGES:
            seen = f" The model {figures}." if higher else ""
            return Effect(None, f"These images are too few to show an effect on the answers.{seen}")
        return Effect(False, f"The answers seem unaffected: the model {figures}.")

    def _is_beyond_chance(self, sign: Sign, rows: np.ndarray, separate: int) -> bool:
        usual, now = (
            Sample(np.array(sign.usual), self.training),
            Sample(sign.images[rows], separate),
        )
        return shares_differ(usual, now, "less") < ALPHA
