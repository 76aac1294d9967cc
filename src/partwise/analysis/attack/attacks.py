"""The attacks of Sec. E.2.4. Foolbox is no longer maintained, so only this module imports it."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partwise.analysis.attack import decision_based
from partwise.core.errors import InputError, missing_extra

# The attacked model: from images and their true labels to logits. A wrong argmax is a success.
Victim = Callable[[Tensor, Tensor], Tensor]

NORMS = {
    "deepfool-l2": "l2",
    "carlini-wagner": "l2",
    "pointwise-l2": "l2",
    "boundary": "l2",
    "fgsm": "linf",
    "deepfool-linf": "linf",
    "pgd": "linf",
    "pointwise-l0": "l0",
    "salt-and-pepper": "l0",
}
# The paper's own algorithms for these need far more queries than a CPU answers in minutes.
STAND_INS = {"boundary": "HopSkipJump", "pointwise-l0": "with groups and moves"}
# A wrong class must win by this margin. Below it, rounding decides, which depends on the batch.
CLEARANCE = 1e-4
BISECTIONS = 10


def distance(first: Tensor, second: Tensor, norm: str) -> Tensor:
    """For each pair of images. L0 counts pixels, whatever their number of channels."""
    difference = (first - second).abs()
    if norm == "l0":
        return (difference.amax(1) > 0).flatten(1).sum(1).float()
    values = difference.flatten(1)
    return values.square().sum(1).sqrt() if norm == "l2" else values.amax(1)


def require_foolbox() -> Any:
    # Its model zoo, unused here, imports GitPython, which otherwise fails without a `git` program.
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            import foolbox
    except ModuleNotFoundError as error:
        raise InputError(missing_extra("attack", "Attacking"), kind="missing_extra") from error
    except ImportError as error:
        message = f"Foolbox is installed, but can't be imported: {error}"
        raise InputError(message, kind="missing_extra") from error
    return foolbox


def run_attack(
    name: str, victim: Victim, images: Tensor, labels: Tensor, *, starts: Tensor, effort: float
) -> Tensor:
    """The closest image found that the victim gets wrong, or the image itself if there is none.

    `starts` are real images, for the attacks that must start from a misclassified one.
    """
    search = _Search(victim, images, labels, NORMS[name])
    with _seeded_numpy(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="foolbox|eagerpy")
        _Attacker(require_foolbox(), search, starts, effort).run(name)
    if search.norm != "l0":
        search.improve(decision_based.bisect, BISECTIONS)
    return search.best


class _OutOfQueriesError(Exception):
    pass


class _Search:
    """Keeps the closest mistake among all the images that an attack ever tries.

    So an attack can be stopped at any time, and its own report of success is never needed.
    """

    def __init__(self, victim: Victim, images: Tensor, labels: Tensor, norm: str) -> None:
        self.victim, self.images, self.labels, self.norm = victim, images, labels, norm
        self.best, self.distances = images.clone(), torch.full((len(images),), math.inf)

    def rows(self, *, found: bool) -> Tensor:
        """The images for which a mistake has been found, or has not."""
        return (self.distances.isfinite() == found).nonzero().flatten()

    def ask(self, rows: Tensor, tried: Tensor) -> Tensor:
        """Logits in which the true class wins unless another one clearly does."""
        labels = self.labels[rows]
        logits = self.victim(tried, labels)
        logits = logits + CLEARANCE * nn.functional.one_hot(labels, logits.shape[1])
        distances = distance(tried.detach(), self.images[rows], self.norm)
        wrong = (logits.argmax(1) != labels) & logits.isfinite().all(1)
        closer = wrong & (distances < self.distances[rows])
        self.best[rows[closer]] = tried.detach()[closer]
        self.distances[rows[closer]] = distances[closer]
        return logits

    @torch.no_grad()
    def fools(self, rows: Tensor, tried: Tensor) -> Tensor:
        return (self.ask(rows, tried).argmax(1) != self.labels[rows])[:, None, None, None]

    def improve(self, walk: decision_based.Walk, steps: int) -> None:
        """Walk from each mistake so far towards its image."""
        if len(rows := self.rows(found=True)):
            walk(partial(self.fools, rows), self.images[rows], self.best[rows], steps)


class _QueryLimitedModel(nn.Module):
    """The model that Foolbox sees: some rows of a search, with a budget of queries."""

    def __init__(self, search: _Search, rows: Tensor, queries: float) -> None:
        super().__init__()
        self.search, self.rows, self.queries = search, rows, queries
        self.last: tuple[Tensor, Tensor] | None = None

    def forward(self, tried: Tensor) -> Tensor:
        self.queries -= 1
        if self.queries < 0:
            raise _OutOfQueriesError
        if tried.requires_grad:
            return self.search.ask(self.rows, tried)
        if self.last is None:
            logits = self.search.ask(self.rows, tried)
        else:  # Foolbox sends the whole batch even when most of it is finished.
            changed, logits = (tried != self.last[0]).flatten(1).any(1), self.last[1].clone()
            if changed.any():
                logits[changed] = self.search.ask(self.rows[changed], tried[changed])
        self.last = (tried.clone(), logits)
        return logits


@dataclass(frozen=True)
class _Attacker:
    foolbox: Any
    search: _Search
    starts: Tensor
    effort: float

    def run(self, name: str) -> None:
        attacks = self.foolbox.attacks
        if name.startswith("deepfool"):
            kind = attacks.L2DeepFoolAttack if name.endswith("l2") else attacks.LinfDeepFoolAttack
            self._launch(kind(steps=self._steps(15), candidates=3))
        elif name == "carlini-wagner":
            # Large steps, since a black or white pixel starts far out in tanh's flat tails.
            options = {"stepsize": 0.3, "initial_const": 1.0, "abort_early": False}
            self._launch(attacks.L2CarliniWagnerAttack(3, self._steps(80), **options))
        elif name == "fgsm":
            self._widen(attacks.FGSM(), self._steps(16))
        elif name == "pgd":
            self._widen(attacks.LinfPGD(rel_stepsize=0.25, steps=self._steps(10)), 8)
        elif name == "salt-and-pepper":
            self._launch(attacks.SaltAndPepperNoiseAttack(self._steps(200)))
        elif name == "boundary":
            self._approach_starts()
            self.search.improve(decision_based.hop_skip_jump, self._steps(1200))
        else:
            self._launch(attacks.SaltAndPepperNoiseAttack(self._steps(50)))
            self._try_starts()
            if name == "pointwise-l0":
                self.search.improve(decision_based.pointwise, self._steps(600))
            else:
                self._refine(attacks.PointwiseAttack(), self._steps(800))

    def _steps(self, usual: int) -> int:
        return max(2, round(usual * self.effort))

    def _launch(
        self, attack: Any, rows: Tensor | None = None, queries: float = math.inf, **options: object
    ) -> None:
        search = self.search
        rows = torch.arange(len(search.images)) if rows is None else rows
        if len(rows):
            limited = _QueryLimitedModel(search, rows, queries).eval()
            model = self.foolbox.PyTorchModel(limited, bounds=(0, 1), device="cpu")
            with contextlib.suppress(_OutOfQueriesError):
                last = attack.run(model, search.images[rows], search.labels[rows], **options)
                model(last.detach())  # Not every attack tries its own result.

    @torch.no_grad()
    def _refine(self, attack: Any, queries: int) -> None:
        """Run an attack that walks from a mistake towards the image."""
        search = self.search
        if len(rows := search.rows(found=True)):
            # Start 2% further out, so that rounding can't fail Foolbox's check of its starts.
            starts = search.images[rows].lerp(search.best[rows], 1.02).clamp(0, 1)
            fooled = search.ask(rows, starts).argmax(1) != search.labels[rows]
            self._launch(attack, rows[fooled], queries, starting_points=starts[fooled])

    def _widen(self, attack: Any, turns: int) -> None:
        """Run an attack of fixed size at ever larger sizes, on the images that still resist."""
        for epsilon in np.geomspace(0.02, 1, turns).tolist():
            self._launch(attack, self.search.rows(found=False), epsilon=epsilon)

    @torch.no_grad()
    def _try_starts(self) -> None:
        for start in self.starts:
            if len(rows := self.search.rows(found=False)):
                self.search.ask(rows, start.expand(len(rows), -1, -1, -1))

    def _approach_starts(self) -> None:
        """Bisect towards every start, since a later walk seldom leaves the class it begins in."""
        images = self.search.images
        fools = partial(self.search.fools, torch.arange(len(images)))
        for start in self.starts:
            if fools(far := start.expand_as(images)).any():
                decision_based.bisect(fools, images, far, self._steps(5))


@contextlib.contextmanager
def _seeded_numpy() -> Iterator[None]:
    """Foolbox draws from NumPy's global generator, so seed it from torch, and restore it after."""
    state = np.random.get_state()
    np.random.seed(int(torch.randint(2**31, ())))
    try:
        yield
    finally:
        np.random.set_state(state)
