"""Finding the components that look like shortcuts, from training images alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from partwise.api.exemplars import Sightings, crop_strip, sight
from partwise.findings import Suspect
from partwise.method import Classifier, Examples
from partwise.store.config import Config
from partwise.trust import suspects
from partwise.wording import some

FIRES_FROM = 0.5
FEWEST_FIRINGS = 8
MOST_FIRINGS = 300
CROPS_COMPARED = 16
LARGEST_BOX = 0.5  # Of a side. A larger box has no place of its own.
# The strength from which each sign is listed. Identical pixels, or two signs, make a strong case.
LISTED_FROM = {"identical_pixels": 0.4, "fixed_place": 0.8, "border": 0.85, "one_group": 0.9}


@dataclass(frozen=True)
class Found:
    suspect: Suspect
    crops: bytes


def find_suspects(
    config: Config,
    classifier: Classifier,
    training: Examples,
    clusters: np.ndarray,
    groups: np.ndarray | None,
    sightings: Sightings | None = None,
) -> list[Found]:
    """Worst first. `clusters` and `groups` are indexed by the examples' rows."""
    plans = classifier.plans()
    if plans is None or not training:
        return []
    sightings = sightings or sight(classifier, training, len(config.classes))
    weights = (plans[0] + plans[1]).amax(0).tolist()
    found = []
    for index, part in enumerate(config.parts):
        if signs := dict(_signs(sightings, index, clusters, groups)):
            strong = "identical_pixels" in signs or len(signs) > 1
            reason = f"It fires {', and '.join(text for _, text in signs.values())}."
            score = sum(strength for strength, _ in signs.values()) + ("identical_pixels" in signs)
            suspect = Suspect(
                part.id, part.name, reason, tuple(signs), strong, score, weights[index]
            )
            found.append(Found(suspect, crop_strip(sightings, index)))
    return sorted(found, key=lambda one: (-one.suspect.score, -one.suspect.weight))


def shortcut_warnings(found: Sequence[Suspect]) -> Iterator[str]:
    if strong := [one for one in found if one.strong]:
        yield (
            f"The model may take a shortcut, through {some([f'#{one.id}' for one in strong], 6)}. "
            f"The worst is #{strong[0].id}. {strong[0].reason} `partwise audit` shows them, and "
            "`partwise edit --ban` repairs the model."
        )


def _signs(
    sightings: Sightings, index: int, clusters: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[str, tuple[float, str]]]:
    values, examples = sightings.values[:, index], sightings.examples
    fired = values.argsort(descending=True, stable=True)[: int((values >= FIRES_FROM).sum())]
    if len(fired) < FEWEST_FIRINGS:
        return
    measured = {}
    if groups is not None:
        of_class = examples.of_class(int(examples.labels[fired].mode().values))
        share, name = suspects.one_group(groups[examples[fired].rows], groups[of_class.rows])
        measured["one_group"] = (share, f"in one group, '{name}' ({share:.0%} of the time)")

    # Copies and shots of one object agree about everything, so each counts once.
    _, first = np.unique(clusters[examples[fired].rows], return_index=True)
    apart = fired[np.sort(first)] if len(first) >= FEWEST_FIRINGS else fired
    apart = apart[:MOST_FIRINGS]
    regions = sightings.regions[apart, index].float()
    if (regions[:, 2:] - regions[:, :2]).max() <= LARGEST_BOX:
        centres = (regions[:, :2] + regions[:, 2:]) / 2
        same = suspects.identical_pixels(_crops(examples[apart[:CROPS_COMPARED]], regions))
        place, border = suspects.fixed_place(centres), suspects.on_border(centres)
        measured["identical_pixels"] = (same, "on nearly identical pixels in different images")
        measured["fixed_place"] = (place, f"at one place ({place:.0%} of the time)")
        measured["border"] = (border, f"on the border ({border:.0%} of the time)")
    for sign, least in LISTED_FROM.items():
        if sign in measured and measured[sign][0] >= least:
            yield sign, measured[sign]


def _crops(examples: Examples, regions: Tensor) -> Tensor:
    """Windows of one size around the regions, moved inside the image where they would leave it."""
    images = examples.pixels[examples.rows]
    size = torch.tensor(images.shape[:1:-1])
    sides = ((regions[:, 2:] - regions[:, :2]).amax(0) * size).round().clamp_min(2).long()
    centres = (regions[:, :2] + regions[:, 2:]) / 2 * size
    corners = (centres - sides / 2).round().clamp_min(0).minimum(size - sides).long().tolist()
    width, height = sides.tolist()
    pairs = zip(images, corners, strict=False)
    return torch.stack([image[:, y : y + height, x : x + width] for image, (x, y) in pairs])
