"""Training a CBC on from where an earlier one ended, perhaps with other classes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.learner import Stage
from partwise.core.method import Start, Task
from partwise.methods.cbc.editing.draft import FREE, Draft
from partwise.methods.cbc.nn.components import evaluating
from partwise.methods.cbc.nn.detection import DistanceDetection
from partwise.methods.cbc.nn.parts import FREE_PATCH, PartDetection
from partwise.methods.cbc.nn.subsets import COMPONENT_DIMENSION
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.cbc.training import starts, upkeep
from partwise.methods.cbc.training.defects import mine_defects
from partwise.methods.cbc.training.learner import CBCLearner
from partwise.methods.cbc.training.looks import fit_looks
from partwise.methods.cbc.training.mining import MinedPatches, mine, safe_dropout
from partwise.methods.cbc.training.upkeep import merge_duplicates

RATE_FACTOR = 0.5
SAME_BOX = 0.9  # The cosine from which a component's box needs no new test.
SPREAD_IMAGES = 8
MATCHES_FROM = 0.57  # The detection at which mining counts a cell as a match.
# The tensors whose first dimension counts the classes.
PER_CLASS = ("reasoning.a", "reasoning.b", "reasoning.allowed", "reasoning.pixel_logits", "held")


class ContinuedLearner(CBCLearner):
    """The old components come first, and each new class brings its own.

    What is held stays held, and a component that is held to be used doesn't move.
    """

    def __init__(self, recipe: CBCRecipe, task: Task, start: Start) -> None:
        self.old = _surviving(Draft.of(recipe, start.task, start.weights), task.classes)
        known, kept = start.task.classes, len(self.old.ids)
        self.labels = [label for label, name in enumerate(task.classes) if name in known]
        self.old_labels = [known.index(task.classes[label]) for label in self.labels]
        self.new_labels = [label for label, name in enumerate(task.classes) if name not in known]
        self.parts = self.old.parts[self.old.parts != FREE_PATCH].unique()
        self.each = len(self.parts) if recipe.shared_parts else recipe.components_per_class
        if recipe.components:
            self.each = math.ceil(recipe.components / len(known))
        self.merge_above, added = recipe.merge_above, self.each * len(self.new_labels)
        self.ids = torch.tensor([*self.old.ids, *range(start.next_id, start.next_id + added)])
        self.held = torch.full((len(task.classes), kept + added), FREE)
        self._fill("held", self.held)
        shorter = replace(
            recipe,
            components=kept + added,
            component_files=None,
            epochs=math.ceil(start.share * recipe.epochs),
            learning_rate=RATE_FACTOR * recipe.learning_rate,
            warmup=0.0,
            margins=recipe.margins[-1:],
            merge_above=0.0,
        )
        super().__init__(shorter, task)

    @torch.no_grad()
    def start(self, examples: Examples) -> None:
        network, kept = self.network, len(self.old.ids)
        owners = torch.tensor(self.new_labels, dtype=torch.long).repeat_interleave(self.each)
        all_owners = torch.cat([torch.full((kept,), -1), owners])
        starts.start_reasoning(network.reasoning, self.recipe, all_owners)
        network.reasoning.a[self.labels] = network.reasoning.b[self.labels] = 0
        for name, tensor in network.state_dict().items():
            if name in self.old.tensors:
                self._fill(name, tensor)
        with evaluating(network):
            if isinstance(network.detection, PartDetection):
                self._refit_looks(network.detection, examples, owners)
            else:
                self._start_free_components(examples, owners)
        self._take_snapshot(epochs_done=0)

    def stages(self, examples: Examples) -> Sequence[Stage]:
        of_new_classes = examples[examples.mask(len(self.held))[:, self.new_labels].any(1)]
        stages = [self._holding(stage) for stage in super().stages(examples)]
        if not (self.recipe.prunes and self.merge_above and of_new_classes):
            return stages
        *first, pruning = stages

        def before() -> None:  # An old component is never merged away: it may have a name.
            upkeep.centre_detection(self.network, examples)
            merge_duplicates(self.network, of_new_classes, self.merge_above)
            pruning.before()

        return [*first, replace(pruning, before=before)]

    def survivors(self) -> tuple[Tensor, dict[str, Tensor]]:
        positions, _ = super().survivors()
        positions = torch.cat([torch.arange(len(self.old.ids)), positions]).unique()
        marks = {"ids": self.ids[positions], "held": self.held[:, positions]}
        if "whole_image" in self.old.tensors:  # Testing boxes takes as long as all this training.
            old, added = self.old.tensors, (0, len(positions) - len(self.old.ids))
            now = self.network.components.values[: len(self.old.ids)].flatten(1)
            is_same = F.cosine_similarity(now, old["components.values"].flatten(1)) >= SAME_BOX
            marks["whole_image"] = F.pad(old["whole_image"], added)
            marks["tested"] = F.pad(is_same, added)
        return positions, marks

    def _fill(self, name: str, tensor: Tensor) -> None:
        """Put the old tensor of this name in its place within the new one."""
        old = self.old.tensors[name]
        if (dimension := {**COMPONENT_DIMENSION, "held": 1}.get(name)) is not None:
            tensor = tensor.narrow(dimension, 0, len(self.old.ids))
        if name in PER_CLASS:
            tensor[self.labels] = old[self.old_labels]
        else:
            tensor.copy_(old)

    def _refit_looks(self, detection: PartDetection, examples: Examples, new: Tensor) -> None:
        """The parts stay. Each look keeps its id, and is fitted to the images as they are now."""
        reasoning, kept = self.network.reasoning, len(self.old.ids)
        detection.parts[kept:] = self.parts.repeat(len(self.new_labels))
        reasoning.allowed[:, kept:] = new == torch.arange(len(reasoning.a))[:, None]
        reasoning.allowed[self.new_labels, :kept] = False
        reliance, owners = reasoning.a.sum((1, 3, 4)).max(0)
        pinned = F.pad(self.old.pinned, (0, len(new)))
        if len(positions := ((reliance > 0) & ~pinned & ~detection.is_free).nonzero().flatten()):
            fit_looks(self.network, examples, positions, owners[positions])

    def _start_free_components(self, examples: Examples, owners: Tensor) -> None:
        """`owners` are those of the new components."""
        network, kept = self.network, len(self.old.ids)
        if self.recipe.component_start == "contrast":
            self._mine_new_components(examples)
        elif self.new_labels:
            network.components.values[kept:] = self._first_components(examples, owners)
        if isinstance(network.detection, DistanceDetection):
            network.detection.log_sigma[kept:] = network.detection.log_sigma[:kept].mean()
        self._deny_new_components()
        upkeep.centre_detection(network, examples)

    def _mine_new_components(self, examples: Examples) -> None:
        network, cells = self.network, self.geometry.component_cells
        finds = [mine(network, examples, label, self.each, cells) for label in self.new_labels]
        patches = dict(zip(self.new_labels, (mined.patches for mined in finds), strict=True))
        if patches and self.recipe.on_residuals and self.task.normal:
            normal = self.task.classes.index(self.task.normal)
            patches |= mine_defects(network, examples, normal, dict.fromkeys(patches, self.each))
        if patches:
            network.components.values[len(self.old.ids) :] = torch.cat(list(patches.values()))
        old = self.old.restore()
        for label, present in zip(self.labels, old.plans()[0][self.old_labels], strict=True):
            if (main := present >= present.amax() / 2).any() and present.any():
                detected = old.module.detect(examples.of_class(label).sample(SPREAD_IMAGES).read())
                cells_found = (detected[:, main] > MATCHES_FROM).any(1).sum((1, 2))
                finds.append(MinedPatches(torch.zeros(0), 0.0, float(cells_found.median())))
        self.notes.patch_dropout.fill_(safe_dropout(finds) if finds else 0)

    def _deny_new_components(self) -> None:
        """A class that is known by what it lacks must lack these too."""
        reasoning, kept = self.network.reasoning, len(self.old.ids)
        present, absent = (side.sum((1, 2, 3, 4)) for side in reasoning.weights())
        reasoning.b[absent > present, :, kept:] = 0.5
        unplanned = present + absent == 0
        reasoning.allowed[unplanned], reasoning.b[unplanned] = True, 0.5

    def _holding(self, stage: Stage) -> Stage:
        if (self.held == FREE).all():
            return stage
        reasoning, values = self.network.reasoning, self.network.components.values
        held, pinned = self.held.to(values.device), self.old.pinned.nonzero().flatten()
        # A hold has its own weight, which the edit chose.
        held_at = {name: torch.zeros_like(reasoning.a, device="cpu") for name in ("a", "b")}
        for name, tensor in held_at.items():
            self._fill(f"reasoning.{name}", tensor)
        pinned_values = self.old.tensors["components.values"][pinned].to(values.device)

        @torch.no_grad()
        def hold() -> None:
            values[pinned] = pinned_values
            reasoning.allowed |= held != FREE
            for name, tensor in held_at.items():
                weights = reasoning.get_parameter(name)
                is_free = held[:, None, :, None, None] == FREE
                weights.copy_(weights.where(is_free, tensor.to(weights.device)))

        def then_hold(hook: Callable[[], None]) -> Callable[[], None]:
            def both() -> None:
                hook()
                hold()

            return both

        before, after_step = then_hold(stage.before), then_hold(stage.after_step)
        return replace(stage, before=before, after_step=after_step)


def _surviving(old: Draft, classes: Sequence[str]) -> Draft:
    """Without the components of the classes that are gone, unless another is held to use them."""
    stays = torch.tensor([name in classes for name in old.task.classes])
    reliance, owners = old.restore().plans()[0].max(0)
    old = old.changed(held=old.tensors["held"].masked_fill(~stays[:, None], FREE))
    kept = stays[owners] | (reliance == 0) | old.pinned
    return old.only(kept.nonzero().flatten().tolist()) if kept.any() else old
