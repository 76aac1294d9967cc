"""Whether a data set has shared parts, and how well they tell its classes apart."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.frozen import BackboneOutput
from partwise.backbones.grid import Grid
from partwise.backbones.part_discovery import find_parts
from partwise.backbones.parts import PartLocator
from partwise.core.examples import Examples
from partwise.core.processes import ProcessGroup
from partwise.core.seeding import seeded
from partwise.training.parts.verification import Verdict, verify_parts
from partwise.training.plan import Plan


@dataclass(frozen=True)
class PartsTrial:
    """`plan` has a recipe for shared parts, and `examples` read the features of `backbone`."""

    plan: Plan
    examples: Examples
    backbone: Backbone
    processes: ProcessGroup

    def verdict(self) -> Verdict:
        task = self.plan.task
        locator = find_parts(self.examples, self.plan.shared_parts)
        grid = Grid.of_backbone(task.image_size, task.input_shape[1:])
        return verify_parts(locator, self.examples, self._read, grid)

    @torch.no_grad()
    def descriptors(self, locator: PartLocator) -> Tensor:
        """What the components would see: each visible part's look."""
        (values,) = self.examples.collect(
            16, lambda x: [locator(x.read()).visible_looks.flatten(1)]
        )
        return values - values.mean(0)

    def _read(self, pixels: Tensor) -> BackboneOutput:
        device = self.processes.device
        backbone = (
            self.backbone if device.type == "cpu" else copy.deepcopy(self.backbone).to(device)
        )
        ((features, embeddings),) = backbone.frozen(
            pixels.to(device), bfloat16=self.processes.bfloat16
        )
        return features.cpu(), embeddings.cpu()


def with_untested_parts(plan: Plan, training: Examples, processes: ProcessGroup) -> Plan:
    """For a user who asked for shared parts, and so gets them whatever the tests would say."""
    with seeded(plan.seed, "parts"):
        locator = find_parts(training, plan.shared_parts) if processes.is_leader else None
    locator = processes.from_leader(locator)
    assert locator is not None
    return plan.locating(locator)
