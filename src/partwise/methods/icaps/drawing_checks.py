"""Checks for the failures of E and G. C_C learns without them, so accuracy hides these."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from partwise.core.notices import Notice
from partwise.core.wording import argument, percent
from partwise.methods.icaps.nn.network import Codes
from partwise.methods.icaps.probes import live_dimensions

COLLIDING_COSINE = 0.9
FEWEST_LIVE = 4
LEAST_DETAIL = 0.15


def is_blurred(detail: float) -> bool:
    return detail < LEAST_DETAIL


def check(
    class_means: Tensor, codes: Codes, classes: Sequence[str], detail: float, *, are_shown: bool
) -> list[Notice]:
    return [
        *collisions(class_means, classes),
        *dead_residual(live_dimensions(codes.residuals), codes.residuals.shape[1]),
        *blurs(detail, are_shown=are_shown),
    ]


def collisions(class_means: Tensor, classes: Sequence[str]) -> list[Notice]:
    """L_M fixes only lengths, so accuracy stays high when two classes point the same way."""
    directions = F.normalize(class_means)
    cosines = (directions @ directions.T).triu(1)
    if cosines.max() < COLLIDING_COSINE:
        return []
    first, second = divmod(int(cosines.argmax()), len(classes))
    message = (
        f"'{classes[first]}' and '{classes[second]}' have nearly the same concept values, so the "
        "generated pictures may confuse them. Predictions can still be right. Train again with a "
        f"higher `concepts` or `factor_weight` in {argument('settings')}."
    )
    return [Notice("colliding_classes", message)]


def dead_residual(live: int, residuals: int) -> list[Notice]:
    if live >= min(FEWEST_LIVE, residuals):
        return []
    message = (
        f"The residual, which should hold style such as slant or lighting, varies in only {live} "
        f"of its {residuals} dimensions. The concepts may therefore hold some style too. Train "
        f"again with a lower `kl_weight` in {argument('settings')}."
    )
    return [Notice("dead_residual", message)]


def blurs(detail: float, *, are_shown: bool) -> list[Notice]:
    if not is_blurred(detail):
        return []
    advice = "Pages therefore show real images in place of drawings."
    if are_shown:
        advice = "Read a concept from the real images at its two ends instead."
    message = (
        f"The generator draws only blurs: they keep {percent(max(0, detail))} of the images' "
        f"detail. {advice} Predictions don't depend on the drawings."
    )
    return [Notice("failed_generator", message, severity="warning" if are_shown else "minor")]
