"""Training a backbone's last blocks together with a network that already reads its features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.preparation import encode, whiten_
from partwise.core.augmentation import jitter
from partwise.core.examples import Examples
from partwise.core.learner import Learner, Stage
from partwise.core.method import Finetuning
from partwise.training.fitting import Fit, Run, refined
from partwise.training.normality.stage import with_normality

BATCH = 8
HEAD_FACTOR = 0.3  # Scales the learning rates of the head's last stage.
SHIFT = 1 / 32  # Of the side: half a cell, so that a defect on the border stays in view.


def finetune_backbone(run: Run, fit: Fit, settings: Finetuning) -> tuple[Run, Fit]:
    """Train the final learner further, together with the backbone's last blocks."""
    backbone, learner, examples = run.data.encoder.backbone, fit.learner, run.data.everything
    assert backbone is not None
    assert learner is not None
    on_pixels = replace(run.data, everything=replace(examples, inputs=examples.pixels))
    make = partial(Finetuner, backbone, learner, settings)
    replace(run, data=on_pixels).fit(make, "finetuning")
    backbone.freeze_()
    whiten_(data := encode(run.data, whiten=False))
    run = with_normality(replace(run, data=data, partition=run.partition.reading(data.everything)))
    return run, refined(run, replace(fit, weights=run.plan.method.weights(learner)))


class Finetuner:
    """A learner whose inputs are pixels. It changes the backbone and `head` in place.

    Starting from a trained head keeps its first, random gradients from spoiling the features.
    """

    def __init__(self, backbone: Backbone, head: Learner, settings: Finetuning) -> None:
        self.backbone, self.head, self.settings = backbone, head, settings
        self.network = nn.Sequential(backbone, head.network)

    def start(self, examples: Examples) -> None:
        """Both parts are trained already."""

    def stages(self, examples: Examples) -> Sequence[Stage]:
        settings, last = self.settings, self.head.stages(examples)[-1]
        groups = [{"params": self.backbone.unfreeze_(settings.blocks), "lr": settings.rate}]
        for group in last.optimizer.param_groups:
            groups.append({"params": group["params"], "lr": group["lr"] * HEAD_FACTOR})

        def augment(images: Tensor, _epoch: int) -> Tensor:
            shift = round(SHIFT * min(images.shape[2:]))
            return jitter(images, shift=shift, rotation=0, flip=settings.flip)

        stage = Stage(
            epochs=settings.epochs,
            batch_size=BATCH,
            optimizer=torch.optim.Adam(groups, fused=True),
            schedule="one-cycle",
            loss=last.loss,
            augment=augment,
            after_step=last.after_step,
        )
        return [stage]
