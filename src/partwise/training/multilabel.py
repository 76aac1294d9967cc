"""What training for several labels adds: its refusals, and each label's threshold."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.method import Method, MultiLabel
from partwise.core.notices import Notice
from partwise.core.wording import quoted
from partwise.decision.multi_label import Labelling
from partwise.training.rule import Rule

SLOPE_BOUNDS = (0.05, 100.0)  # in log odds for each standard deviation of the scores
LEAST_SPREAD = 1e-3
UNFITTED = (0.5, 0.1, 0.0)  # Training puts a threshold there.


def require_multi_label(method: Method, rule: Rule, **others: object) -> None:
    """Refuse a method that needs one label to an image, a rule about one class, and `others`."""
    flag = argument("multi_label", True)
    if not isinstance(method, MultiLabel):
        raise bad_setting(
            f"{method.title} gives each image exactly one class, so it can't train with {flag}. "
            f"Leave out {argument('method')}."
        )
    options = rule._replace(reject_rate=None, max_error=None)._asdict() | others
    if given := [argument(name) for name, value in options.items() if value is not None]:
        raise bad_setting(f"A model that is trained with {flag} can't take {' or '.join(given)}.")


def fit_labelling(scores: np.ndarray, labels: np.ndarray) -> Labelling:
    """Platt scaling for each label, and the threshold with the best F1."""
    fits = (_fit_label(*columns) for columns in zip(scores.T.astype(float), labels.T, strict=True))
    return Labelling(*zip(*fits, strict=True))


def unfitted_caveats(names: Sequence[str], labels: np.ndarray) -> Iterator[Notice]:
    if unfitted := list(compress(names, (labels == labels[0]).all(axis=0))):
        yield Notice(
            "uncalibrated",
            f"The held-out images all have or all lack {quoted(unfitted)}, so those thresholds and "
            "probabilities are not fitted. Add images of both kinds.",
        )


def _fit_label(scores: np.ndarray, has: np.ndarray) -> tuple[float, float, float]:
    """F1 peaks where the probability is half of that peak.

    The peak is the one that the probabilities expect. The one that was seen turns on a few images.
    """
    if has.all() or not has.any():
        return UNFITTED
    middle, temperature = _platt(scores, has)
    found = np.sort(expit((scores - middle) / temperature))[::-1].cumsum()
    offset = float(logit((found / (np.arange(1, len(found) + 1) + found[-1])).max()))
    return middle + offset * temperature, temperature, offset


def _platt(scores: np.ndarray, has: np.ndarray) -> tuple[float, float]:
    """The score at which the label is as likely as not, and the temperature."""
    # Platt's targets grant each side one more mistake, so that a clean split has a finite slope.
    targets = np.where(has, 1 - 1 / (has.sum() + 2), 1 / ((~has).sum() + 2))
    middle, spread = scores.mean(), max(scores.std(), LEAST_SPREAD)
    design = np.column_stack([(scores - middle) / spread, np.ones(len(scores))])

    def surprise(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = design @ line
        loss = np.logaddexp(0, log_odds) - targets * log_odds
        return loss.sum(), design.T @ (expit(log_odds) - targets)

    slope, offset = minimize(surprise, (1, 0), jac=True, bounds=[SLOPE_BOUNDS, (None, None)]).x
    return float(middle - spread * offset / slope), float(spread / slope)
