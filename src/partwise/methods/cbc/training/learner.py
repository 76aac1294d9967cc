"""How a recipe trains a CBC: its start, its stages and the upkeep between steps."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from partwise.core.augmentation import drop_patches
from partwise.core.console import track
from partwise.core.examples import Examples
from partwise.core.learner import Stage
from partwise.core.method import Task
from partwise.methods.cbc.figures import MOST_COMPONENTS
from partwise.methods.cbc.nn import losses
from partwise.methods.cbc.nn.components import evaluating
from partwise.methods.cbc.nn.detection import CosineDetection, DistanceDetection
from partwise.methods.cbc.nn.extractors import BackgroundMask
from partwise.methods.cbc.nn.network import projection
from partwise.methods.cbc.recipes import architecture
from partwise.methods.cbc.recipes.settings import CBCRecipe, LossName
from partwise.methods.cbc.training import starts, upkeep
from partwise.methods.cbc.training.background import fit_background
from partwise.methods.cbc.training.defects import mine_defects
from partwise.methods.cbc.training.looks import fit_looks
from partwise.methods.cbc.training.mining import (
    flawless_class,
    lacking_class,
    mine,
    mine_areas,
    safe_dropout,
)

SNAPSHOTS = 7
REFIT_SHARE = 0.15
REFIT_FACTOR = 0.3
# Of the components' learning rate. Among a large image's cells, a free component always finds some
# that fit the training labels.
TILED_CAUTION = 0.02
SAMPLE_IMAGES = 256
SAMPLE_VALUES = 25_000_000  # Bounds the memory of a sample of large inputs.


class TrainingBuffers(nn.Module):
    """Snapshots of the components, and the chosen dropout. A module, so checkpoints keep it."""

    history: Tensor
    patch_dropout: Tensor

    def __init__(self, history_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("history", torch.zeros(history_shape))
        self.register_buffer("patch_dropout", torch.zeros(()))


class CBCLearner:
    def __init__(self, recipe: CBCRecipe, task: Task) -> None:
        self.recipe, self.task = recipe, task
        self.geometry = architecture.measure(recipe, task)
        self.network = architecture.build(recipe, task, component_count(recipe, task))
        snapshots = min(SNAPSHOTS, recipe.epochs + 1)
        self.notes = TrainingBuffers((snapshots, *self._watched_components().shape))
        self.network.add_module("notes", self.notes)

    @torch.no_grad()
    def start(self, examples: Examples) -> None:
        network = self.network
        with evaluating(network):
            owners = starts.assign_owners(len(network.components), len(self.task.classes), examples)
            starts.start_reasoning(network.reasoning, self.recipe, owners)
            if self.recipe.shared_parts:
                network.reasoning.restrict_(owners == torch.arange(len(self.task.classes))[:, None])
                fit_looks(network, examples, torch.arange(len(owners)), owners)
            else:
                self._start_free_components(examples, owners)
        self._take_snapshot(epochs_done=0)

    def stages(self, examples: Examples) -> Sequence[Stage]:
        """Perhaps a warm-up, then a stage for each margin, then perhaps pruning and a refit."""
        recipe = self.recipe
        weights = examples.class_weights(len(self.task.classes), recipe.balance)
        stage = partial(self._stage, examples, weights)
        main_end = recipe.epochs - (round(recipe.epochs * REFIT_SHARE) if recipe.prunes else 0)
        warmup_end = min(round(recipe.epochs * recipe.warmup), main_end - 1)
        margins = recipe.margins if recipe.loss == "margin" else recipe.margins[-1:]
        main = main_end - warmup_end
        bounds = [warmup_end + main * turn // len(margins) for turn in range(len(margins) + 1)]

        stages = [stage(range(warmup_end), recipe.warmup_loss, margins[0], recipe.warmup_factor)]
        for margin, (first, end) in zip(margins, pairwise(bounds), strict=True):
            stages.append(stage(range(first, end), recipe.loss, margin, 1.0))
        if recipe.prunes:
            refit = range(main_end, recipe.epochs)
            stages.append(stage(refit, recipe.loss, margins[-1], REFIT_FACTOR, prune_first=True))
        return stages

    def survivors(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The positions of the components that some class uses, and tensors to save with them."""
        positions = (self.network.reasoning.importance() > 0).any(0).nonzero().flatten()
        return positions, {"ids": positions}

    def _stage(
        self,
        examples: Examples,
        weights: Tensor,
        epochs: range,
        loss_name: LossName,
        margin: float,
        rate_factor: float,
        *,
        prune_first: bool = False,
    ) -> Stage:
        recipe, network = self.recipe, self.network
        loss = build_loss(loss_name, margin, recipe, weights).to(network.reasoning.a.device)

        def penalised(hypotheses: Tensor, labels: Tensor) -> Tensor:
            total: Tensor = loss(hypotheses, labels)
            if recipe.repulsion:
                total = total + recipe.repulsion * upkeep.repulsion(network)
            return total

        def augment(inputs: Tensor, epoch: int) -> Tensor:
            if recipe.clean_finish and (prune_first or epochs[epoch] == recipe.epochs - 1):
                return inputs
            return self._augmented(inputs)

        def before() -> None:
            if prune_first:
                if recipe.merge_above:
                    upkeep.centre_detection(network, examples)
                    upkeep.merge_duplicates(network, examples, recipe.merge_above)
                upkeep.prune(network, below=recipe.prune_below, per_class=recipe.max_per_class)
                upkeep.centre_detection(network, examples)

        def after_epoch(epoch: int) -> None:
            done = epochs[epoch] + 1
            if recipe.train_components and done < recipe.epochs:
                self._reseed_dead_components(examples)
            self._take_snapshot(done)

        return Stage(
            epochs=len(epochs),
            batch_size=recipe.batch_size,
            optimizer=self._optimizer(recipe.learning_rate * rate_factor),
            schedule=recipe.schedule,
            loss=penalised,
            augment=augment,
            before=before,
            after_step=projection(network),
            after_epoch=after_epoch,
            mixed_precision=recipe.mixed_precision,
        )

    def _augmented(self, inputs: Tensor) -> Tensor:
        if share := self.recipe.patch_dropout:
            share = float(self.notes.patch_dropout) if share == "auto" else share
            return drop_patches(inputs, share)
        return self.recipe.jitter(inputs)

    def _optimizer(self, rate: float) -> torch.optim.Optimizer:
        network = self.network
        head, head_rate = [network.detection, network.reasoning], rate * self.recipe.head_factor
        caution = TILED_CAUTION if self.task.is_tiled and not self.recipe.on_residuals else 1
        groups = [
            {"params": _trainable([network.components]), "lr": head_rate * caution},
            {"params": _trainable(head), "lr": head_rate},
            {"params": _trainable([network.extractor]), "lr": rate},
        ]
        return torch.optim.Adam([group for group in groups if group["params"]], fused=True)

    def _start_free_components(self, examples: Examples, owners: Tensor) -> None:
        network = self.network
        if isinstance(network.extractor, BackgroundMask):
            with torch.random.fork_rng(devices=[]):  # Finding none then leaves the fit as it was.
                fit_background(network.extractor, examples, self.geometry.cells)
        network.components.values.copy_(self._first_components(examples, owners))
        if isinstance(network.detection, DistanceDetection):
            features = network.features(self._sample(examples).read())
            network.detection.start_sigma_(features, network.component_features())
        upkeep.centre_detection(network, examples)

    def _first_components(self, examples: Examples, owners: Tensor) -> Tensor:
        recipe, network, size = self.recipe, self.network, self.geometry.grid.window
        if recipe.component_files is not None:
            files = starts.component_files(recipe.component_files)
            channels = examples.pixels[examples.rows[:1]].shape[1]
            pictures = starts.read_pictures(files, channels, size)
        elif recipe.component_start == "contrast":
            return self._mined_components(examples, owners)
        else:
            start = recipe.component_start
            pictures = starts.draw_pictures(start, owners, examples, network.prepare, size)
        return starts.as_components(pictures, network, examples, self.geometry)

    def _mined_components(self, examples: Examples, owners: Tensor) -> Tensor:
        network, cells, counts = (
            self.network,
            self.geometry.component_cells,
            Counter(owners.tolist()),
        )
        wanted = track(counts.items(), "Finding components", len(counts))
        mined = {label: mine(network, examples, label, count, cells) for label, count in wanted}
        self.notes.patch_dropout.fill_(safe_dropout(mined.values()))
        patches = {label: found.patches for label, found in mined.items()}
        flawless = flawless_class(self.task, mined)
        if self.task.is_tiled and not self.recipe.on_residuals:
            areas = mine_areas(network, examples, counts)
            patches |= areas
            flawless = lacking_class(self.task, areas) if areas else flawless
        if flawless is not None:
            starts.start_from_absence(
                network.reasoning, owners, flawless, self.recipe.max_per_class
            )
            is_masked = isinstance(mask := network.extractor, BackgroundMask) and mask.is_fitted
            if self.recipe.on_residuals or (is_masked and self.recipe.reads_cells):
                patches |= mine_defects(network, examples, flawless, counts)
        return torch.cat(list(patches.values()))

    @torch.no_grad()
    def _reseed_dead_components(self, examples: Examples) -> None:
        """A component that is never detected gets no gradient, so give it a piece of the data."""
        network = self.network
        if not isinstance(network.detection, CosineDetection):
            return  # The other detections never reach 0.
        with evaluating(network):
            dead = upkeep.best_similarities(network, self._sample(examples)).amax(0) <= 0
            if dead.any():
                labels = (
                    examples.labels.nonzero()[:, 1] if examples.multi_label else examples.labels
                )
                owners = labels[torch.randint(len(labels), (int(dead.sum()),))]
                size = self.geometry.grid.window
                pictures = starts.draw_pictures("samples", owners, examples, network.prepare, size)
                fresh = starts.as_components(pictures, network, examples, self.geometry)
                network.components.values[dead] = fresh.to(dead.device)

    @torch.no_grad()
    def _take_snapshot(self, epochs_done: int) -> None:
        history = self.notes.history
        slot = -(-epochs_done * (len(history) - 1) // self.recipe.epochs)
        history[slot] = self._watched_components()

    def _watched_components(self) -> Tensor:
        components = self.network.components
        return components.values[: MOST_COMPONENTS if components.space == "input" else 0]

    def _sample(self, examples: Examples) -> Examples:
        depth, height, width = self.task.input_shape
        fitting = SAMPLE_VALUES // (depth * height * width)
        return examples.sample(max(2, min(SAMPLE_IMAGES, fitting)))


def component_count(recipe: CBCRecipe, task: Task) -> int:
    if recipe.component_files is not None:
        return len(starts.component_files(recipe.component_files))
    per_class = recipe.shared_parts or recipe.components_per_class
    return recipe.components or per_class * len(task.classes)


def build_loss(name: LossName, margin: float, recipe: CBCRecipe, weights: Tensor) -> losses.Loss:
    """Class `weights` of 2 × C make it a multi-label loss."""
    loss: losses.Loss
    if name == "margin":
        loss = losses.MarginLoss(margin, class_weights=weights)
    elif name == "smooth":
        loss = losses.SmoothLoss(recipe.temperature, recipe.smooth_margin, class_weights=weights)
    else:
        loss = (losses.EluLoss if name == "elu" else losses.SquaredErrorLoss)(class_weights=weights)
    return losses.YesOrNoLoss(loss) if weights.ndim == 2 else loss


def _trainable(modules: Sequence[nn.Module]) -> list[Tensor]:
    return [p for module in modules for p in module.parameters() if p.requires_grad]
