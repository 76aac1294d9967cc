"""Finding the components that look like shortcuts, from training images alone."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from partwise.core.classifier import Classifier, Reasoned, unwrapped
from partwise.core.notices import Notice
from partwise.core.outputs import Part
from partwise.core.results import Suspect
from partwise.core.wording import argument, some
from partwise.report.exemplars import Exemplars
from partwise.training.diagnostics import shortcut_signs

FIRES_FROM = 0.5
FEWEST_FIRINGS = 8
MOST_FIRINGS = 300
CROPS_COMPARED = 16
LARGEST_BOX = 0.5  # Of a side. A larger box has no place of its own.
# The strength from which each sign is listed. Identical pixels, or two signs, make a strong case.
LISTED_FROM = {
    "identical_pixels": 0.4,
    "fixed_place": 0.8,
    "border": 0.85,
    "one_group": 0.9,
    "blank": 0.7,
}


def find_suspects(
    parts: Sequence[Part],
    classifier: Classifier,
    exemplars: Exemplars,
    clusters: np.ndarray,
    groups: np.ndarray | None,
) -> tuple[Suspect, ...]:
    """Worst first. `clusters` and `groups` are indexed by the examples' rows."""
    if not isinstance(reasoned := unwrapped(classifier), Reasoned):
        return ()
    found, weights = [], torch.add(*reasoned.plans()).amax(0).tolist()
    each = [dict(_signs(exemplars, index, clusters, groups)) for index in range(len(parts))]
    # A sound surface is blank too, so that is a sign only if most of the model looks at such.
    if 2 * sum("blank" in signs for signs in each) <= len(parts):
        for signs in each:
            signs.pop("blank", None)
    for part, weight, signs in zip(parts, weights, each, strict=True):
        if signs:
            strengths = [strength for sign, (strength, _) in signs.items() if sign != "blank"]
            strong = "identical_pixels" in signs or len(strengths) > 1
            reason = f"It fires {', and '.join(text for _, text in signs.values())}."
            score = sum(strengths) + float("identical_pixels" in signs)
            found.append(Suspect(part.id, part.name, reason, tuple(signs), strong, score, weight))
    return tuple(sorted(found, key=lambda one: (-one.score, -one.weight)))


def blank_areas(found: Sequence[Suspect]) -> str | None:
    blank = sum("blank" in one.signs for one in found)
    return f"Most of the model's components ({blank}) fire on blank areas." if blank else None


def shortcut_notices(found: Sequence[Suspect]) -> Iterator[Notice]:
    if blank := blank_areas(found):
        yield Notice("shortcut", f"{blank} It may go by the lighting or the background.")
    if strong := [one for one in found if one.strong]:
        yield Notice(
            "shortcut",
            f"The model may take a shortcut, through {some([f'#{one.id}' for one in strong], 6)}. "
            f"The worst is #{strong[0].id}. {strong[0].reason} `audit` shows them, and "
            f"`edit` with {argument('ban')} repairs the model.",
        )


def _signs(
    exemplars: Exemplars, index: int, clusters: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[str, tuple[float, str]]]:
    values, examples = exemplars.values[:, index], exemplars.examples
    fired = values.argsort(descending=True, stable=True)[: int((values >= FIRES_FROM).sum())]
    if len(fired) < FEWEST_FIRINGS:
        return
    measured = {}
    if groups is not None:
        of_class = examples.of_class(
            max(examples.classes(), key=lambda one: int(examples.has(one)[fired].sum()))
        )
        share, name = shortcut_signs.one_group(groups[examples[fired].rows], groups[of_class.rows])
        measured["one_group"] = (share, f"in one group, '{name}' ({share:.0%} of the time)")

    # Copies and shots of one object agree about everything, so each counts once.
    _, first = np.unique(clusters[examples[fired].rows], return_index=True)
    apart = fired[np.sort(first)] if len(first) >= FEWEST_FIRINGS else fired
    apart = apart[:MOST_FIRINGS]
    regions = exemplars.regions[apart, index].float()
    if (regions[:, 2:] - regions[:, :2]).max() <= LARGEST_BOX:
        centres = (regions[:, :2] + regions[:, 2:]) / 2
        images = examples.pixels[examples[apart[:CROPS_COMPARED]].rows]
        crops = _crops(images, regions)
        same, blank = shortcut_signs.identical_pixels(crops), shortcut_signs.blank(crops, images)
        place, border = shortcut_signs.fixed_place(centres), shortcut_signs.on_border(centres)
        measured["identical_pixels"] = (same, "on nearly identical pixels in different images")
        measured["fixed_place"] = (place, f"at one place ({place:.0%} of the time)")
        measured["border"] = (border, f"on the border ({border:.0%} of the time)")
        measured["blank"] = (blank, "on blank areas, such as the background")
    for sign, least in LISTED_FROM.items():
        if sign in measured and measured[sign][0] >= least:
            yield sign, measured[sign]


def _crops(images: Tensor, regions: Tensor) -> Tensor:
    """Windows of one size around the regions, moved inside the image where they would leave it."""
    size = torch.tensor(images.shape[:1:-1])
    sides = ((regions[:, 2:] - regions[:, :2]).amax(0) * size).round().clamp_min(2).long()
    centres = (regions[:, :2] + regions[:, 2:]) / 2 * size
    corners = (centres - sides / 2).round().clamp_min(0).minimum(size - sides).long().tolist()
    width, height = sides.tolist()
    pairs = zip(images, corners, strict=False)
    return torch.stack([image[:, y : y + height, x : x + width] for image, (x, y) in pairs])
