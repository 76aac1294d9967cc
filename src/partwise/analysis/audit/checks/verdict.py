"""From findings to a check's verdict, and from the checks to the audit's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import shorten
from typing import NamedTuple

from partwise.analysis.audit.results import Check, Verdict
from partwise.core.results import Count, Metrics
from partwise.core.wording import Nouns, counted, percent

WORST_FIRST: tuple[Verdict, ...] = ("fail", "concerns", "pass")
OPENINGS = {
    "fail": "Do not put this model into use as it is.",
    "concerns": "These data do not yet show that this model is fit for use.",
    "pass": "This model passed every check, for images like these.",
}
LISTS = {"fail": "The model fails {}", "concerns": "There are concerns in {}"}
LONGEST_QUOTE = 400  # So that the verdict and the signature always fit on one page.


class Finding(NamedTuple):
    verdict: Verdict
    message: str
    meaning: str
    remedy: str


@dataclass(frozen=True)
class Topic:
    """What one check is about, and what it means to pass it."""

    name: str
    title: str
    meaning: str

    def judge(self, findings: Iterable[Finding], otherwise: str) -> Check:
        """The worst finding gives the verdict. With none, the check passes and says `otherwise`."""
        found = sorted(findings, key=lambda finding: WORST_FIRST.index(finding.verdict))
        if not found:
            return Check(self.name, "pass", otherwise, self.title, self.meaning, None)
        message, meaning, remedy = (
            " ".join(dict.fromkeys(texts)) for texts in list(zip(*found, strict=True))[1:]
        )
        return Check(self.name, found[0].verdict, message, self.title, meaning, remedy)


def worst_first(*checks: Check) -> tuple[Check, ...]:
    return tuple(sorted(checks, key=lambda check: WORST_FIRST.index(check.verdict)))


def summary(checks: Sequence[Check], metrics: Metrics) -> str:
    """One paragraph, for checks that come worst first."""
    decided, worst = round(metrics.images * (1 - metrics.rejected_share)), checks[0]
    right = metrics.accuracy_when_accepted
    found = round(decided * (metrics.accuracy if right is None else right))
    sentences = [OPENINGS[worst.verdict]]
    if worst.verdict != "pass":
        sentences.append(shorten(worst.message, LONGEST_QUOTE, placeholder=" …"))
    for verdict, opening in LISTS.items():
        if titles := [check.title.lower() for check in checks if check.verdict == verdict]:
            sentences.append(
                f"{opening.format(counted(len(titles), 'check'))}: {'; '.join(titles)}."
            )
    sentences.append(
        f"Of {counted(metrics.images, 'image')}, the model got {found:,} right and "
        f"{decided - found:,} wrong, and handed {metrics.images - decided:,} to a person."
    )
    if (detection := metrics.detection) and detection.missed and detection.false_alarms:
        nouns = Nouns.of(detection.positive)
        sentences.append(
            "If it had to decide every image, it would miss "
            f"{out_of(detection.missed, detection.defects)} {nouns.positive}s and flag "
            f"{out_of(detection.false_alarms, detection.normal)} {nouns.negative}s."
        )
    return " ".join(sentences)


def out_of(part: Count, whole: int) -> str:
    return f"{part.images:,} of {whole:,}"


def between(part: Count) -> str:
    return " to ".join(map(percent, part.interval))
