"""The training loop, for every method and every baseline."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwise.core.console import progress
from partwise.core.errors import TrainingError
from partwise.core.examples import Examples
from partwise.core.learner import Learner, Schedule, Stage
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup
from partwise.core.seeding import seeded
from partwise.core.wording import argument
from partwise.training.checkpoints import Checkpoint, Position
from partwise.training.time_left import StepTimer

WARM_UP_SHARE = 0.25
PLATEAU_PATIENCE = 5
PLATEAU_DECAY = 0.9
SCORING_BATCH = 64


def fit(
    make_learner: Callable[[], Learner],
    examples: Examples,
    *,
    title: str,
    seed: tuple[object, ...],
    watched: Examples | None = None,
    processes: ProcessGroup = SINGLE_PROCESS,
    checkpoint: Checkpoint | None = None,
    timer: StepTimer | None = None,
) -> Learner:
    """Train a new learner, or resume it from its checkpoint, and return it on the CPU.

    The loss on the `watched` examples drives the plateau schedule.
    """
    with seeded(*seed):
        learner = make_learner()
        position = checkpoint.restore(learner.network) if checkpoint else None
        if position is None:
            learner.start(examples)
            position = Position()
    network = learner.network.to(processes.device)
    processes.follow_leader_(network)
    if not (stages := learner.stages(examples)):
        network.cpu().eval()
        return learner

    steps = [stage.epochs * _steps_per_epoch(stage, examples) for stage in stages]
    done = sum(steps[: position.stage])
    done += position.epoch * _steps_per_epoch(stages[position.stage], examples)
    longest = max(range(position.stage, len(stages)), key=steps.__getitem__)
    if timer:
        timer.expect(sum(steps), done=max(done, sum(steps[:longest])))
    with progress(title, sum(steps), done=done) as advance:
        for index, stage in list(enumerate(stages))[position.stage :]:
            peak_lrs = [group["lr"] for group in stage.optimizer.param_groups]
            if checkpoint and position.stage == index and position.epoch > 0:
                checkpoint.restore_optimizer(stage.optimizer)
            else:
                position = Position(stage=index)
                with seeded(*seed, index):
                    stage.before()
                processes.follow_leader_(network)
            while position.epoch < stage.epochs:
                with seeded(*seed, index, position.epoch):
                    for _ in _run_epoch(network, stage, examples, position, peak_lrs, processes):
                        advance(1)
                        if timer and index == longest:
                            timer.step()
                    stage.after_epoch(position.epoch)
                processes.follow_leader_(network)  # Batch norm statistics differ by process.
                if stage.schedule == "plateau":
                    loss = _total_loss(network, stage, watched or examples, processes)
                    _decay_on_plateau(loss, position)
                position.epoch += 1
                if checkpoint:
                    checkpoint.save(position, network, stage.optimizer)
    network.cpu().eval()
    return learner


@torch.no_grad()
def score(network: nn.Module, examples: Examples, description: str) -> Tensor:
    """The network's scores for each example: N × C."""
    network.eval()
    return examples.collect(SCORING_BATCH, lambda batch: [network(batch.read())], description)[0]


def _run_epoch(
    network: nn.Module,
    stage: Stage,
    examples: Examples,
    position: Position,
    peak_lrs: Sequence[float],
    processes: ProcessGroup,
) -> Iterator[None]:
    """Yield after each step."""
    network.train()
    steps, examples = _steps_per_epoch(stage, examples), examples.focused()

    def backward(batch: Examples, _elapsed: float) -> Tensor:
        inputs = stage.augment(batch.read().to(processes.device), position.epoch)
        # Unless asked, a CPU trains in float32, so that a fit is the same on any processor.
        mixed = stage.mixed_precision or processes.device.type != "cpu"
        with processes.mixed_precision() if mixed else nullcontext():
            scores = network(inputs)
        loss = stage.loss(scores.float(), batch.labels.to(processes.device))
        loss.backward()
        return loss

    batches = stage.batches(examples.labels, steps)
    if not processes.is_leader:  # The same batches as the others, but not the same noise.
        torch.default_generator.manual_seed(torch.initial_seed() + processes.rank)
    trained = [tensor for group in stage.optimizer.param_groups for tensor in group["params"]]
    for step, batch in enumerate(map(processes.share_of, batches)):
        elapsed = (position.epoch * steps + step + 0.5) / (stage.epochs * steps)
        for group, peak in zip(stage.optimizer.param_groups, peak_lrs, strict=True):
            group["lr"] = peak * _lr_factor(stage.schedule, elapsed) * position.decay
        chosen = replace(examples, rows=examples.rows[batch.numpy()], labels=examples.labels[batch])
        for turn in stage.turns or [backward]:
            stage.optimizer.zero_grad()
            loss = turn(chosen, elapsed)
            _require_finite(processes.average_(trained, loss, len(batch)), position)
            stage.optimizer.step()
        stage.after_step()
        yield


def _require_finite(loss: Tensor, position: Position) -> None:
    if not loss.isfinite():
        raise TrainingError(
            f"Training failed: the loss became {loss.item()} in epoch {position.epoch + 1}. No "
            f"model was saved. {after_overflow()}",
            kind="diverged",
        )


def after_overflow() -> str:
    """The remedy for a loss or a score that isn't finite."""
    return f"Train again with a lower learning_rate in {argument('settings')}."


def _lr_factor(schedule: Schedule, elapsed: float) -> float:
    """The share of the peak learning rate to use when this share of the stage has passed."""
    if schedule == "plateau":
        return 1.0
    if schedule == "late-decay":
        return min(1.0, 2 * (1 - elapsed))
    if schedule == "one-cycle":
        if elapsed < WARM_UP_SHARE:
            return elapsed / WARM_UP_SHARE
        elapsed = (elapsed - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
    return (1 + math.cos(math.pi * elapsed)) / 2


@torch.no_grad()
def _total_loss(
    network: nn.Module, stage: Stage, watched: Examples, processes: ProcessGroup
) -> float:
    network.eval()
    subtotal = sum(
        float(stage.loss(network(inputs.to(processes.device)), labels.to(processes.device)))
        * len(labels)
        for inputs, labels in watched[processes.rank :: processes.size].batches(SCORING_BATCH)
    )
    return sum(processes.from_all(subtotal))


def _decay_on_plateau(loss: float, position: Position) -> None:
    if loss < position.best_loss:
        position.best_loss, position.epochs_since_best = loss, 0
        return
    position.epochs_since_best += 1
    if position.epochs_since_best == PLATEAU_PATIENCE:
        position.decay *= PLATEAU_DECAY
        position.epochs_since_best = 0


def _steps_per_epoch(stage: Stage, examples: Examples) -> int:
    return max(1, min(math.ceil(len(examples) / stage.batch_size), len(examples) // 2))
