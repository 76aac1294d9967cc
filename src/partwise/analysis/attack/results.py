"""What `attack` answers with."""

from dataclasses import dataclass

from partwise.core.results import Result, ResultWithPage


@dataclass(frozen=True)
class AttackScore(Result):
    """A row of the CBC paper's Table 1. The median is None if half of the attempts failed."""

    attack: str
    norm: str
    median_distance: float | None
    threshold: float
    threshold_accuracy: float
    success: float
    algorithm: str | None = None  # where a stronger attack of its kind stands in for the paper's

    @property
    def title(self) -> str:
        return f"{self.attack} ({self.algorithm})" if self.algorithm else self.attack


@dataclass(frozen=True)
class RuleScore(Result):
    """A column of the paper's Table 2: the share of each kind of answer that a rule rejects."""

    rule: str
    right: float | None
    wrong: float | None
    adversarial: float | None


@dataclass(frozen=True)
class StickerScore(Result):
    """Counts: the right answers attacked, those made wrong, and the wrong ones then rejected."""

    images: int
    fooled: int
    rejected: int


@dataclass(frozen=True)
class Robustness(ResultWithPage):
    """`certificates_broken` is None unless the model certifies its predictions."""

    model_id: str
    scored_on: str
    images: int
    effort: float
    accuracy: float
    attacks: tuple[AttackScore, ...]
    against_reject_rule: tuple[AttackScore, ...]
    score_threshold: float
    gap_threshold: float
    rules: tuple[RuleScore, ...]
    stickers: StickerScore
    certificates_broken: int | None
