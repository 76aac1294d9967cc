"""What `attack` answers with."""

from dataclasses import dataclass

from partwise.core.results import Result, ResultWithPage


@dataclass(frozen=True)
class AttackScore(Result):
    """How one attack did: a row of the CBC paper's Table 1.

    Attributes:
        attack: The attack's name, or `worst-case` for each image's best attack in this norm.
        norm: How a change is measured: `l2`, `linf` or `l0`.
        median_distance: The median size of a change that fools the model. None if half of the
            attempts failed.
        threshold: The size of change at which `threshold_accuracy` is measured.
        threshold_accuracy: The share of images that stay right under changes up to that size.
        success: The share of images for which the attack ended with a wrong answer.
        algorithm: The stronger attack that stands in for the paper's, if one does.
    """

    attack: str
    norm: str
    median_distance: float | None
    threshold: float
    threshold_accuracy: float
    success: float
    algorithm: str | None = None

    @property
    def title(self) -> str:
        return f"{self.attack} ({self.algorithm})" if self.algorithm else self.attack


@dataclass(frozen=True)
class RuleScore(Result):
    """What one reject rule hands to a person: a column of the CBC paper's Table 2.

    Attributes:
        rule: The rule's name.
        right: The share of right answers that it rejects.
        wrong: The share of wrong answers that it rejects.
        adversarial: The share of adversarial images that it rejects.
    """

    rule: str
    right: float | None
    wrong: float | None
    adversarial: float | None


@dataclass(frozen=True)
class StickerScore(Result):
    """How an attack with black and white stickers did.

    Attributes:
        images: The number of right answers that were attacked.
        fooled: How many of them became wrong.
        rejected: How many of those were then handed to a person.
    """

    images: int
    fooled: int
    rejected: int


@dataclass(frozen=True)
class Robustness(ResultWithPage):
    """What `Model.attack` found.

    Attributes:
        model_id: The id of the model that was attacked.
        scored_on: The split that the images come from.
        images: The number of images that were attacked.
        effort: The factor on every attack's number of steps.
        accuracy: The accuracy on those images before any attack.
        attacks: Each attack's figures.
        against_reject_rule: The same for attacks whose wrong answer must also be accepted.
        score_threshold: The paper's probability rule rejects a best score under this.
        gap_threshold: The paper's gap rule rejects a gap under this.
        rules: What those rules, and the model's own, reject.
        stickers: The figures of the attack with stickers.
        certificates_broken: For a certified model, how often an attack succeeded within the
            certified radius. It should be 0.
    """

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
