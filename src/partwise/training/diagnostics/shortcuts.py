"""Finding the components that detect a shortcut, such as a sticker or one hospital's scanner.

Each sign is a test of the places or crops where a component fires in the training images, and has
a strength from 0 to 1.
"""

from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.classifier import Classifier, Reasoned, unwrapped
from partwise.core.notices import Notice
from partwise.core.outputs import Part
from partwise.core.results import Suspect
from partwise.core.wording import argument, some
from partwise.report.exemplars import Exemplars

FIRES_FROM = 0.5
FEWEST_FIRINGS = 8
MOST_FIRINGS = 300
CROPS_COMPARED = 16
LARGEST_BOX = 0.5  # Of a side. A larger box can't be said to have a position.
# The strength from which each sign is listed. Identical pixels, or two signs, make a strong case.
LISTED_FROM = {
    "identical_pixels": 0.4,
    "fixed_place": 0.8,
    "border": 0.85,
    "one_group": 0.9,
    "blank": 0.7,
}
NEAR = 0.08  # The distance, as a share of the side, within which two firings are at one place.
BORDER = 0.12  # Two of a backbone's 16 cells. Three would be most of the image.
FLAT = 0.04  # The variation below which a crop is too plain to compare.
IDENTICAL = 0.12  # The difference between two crops, against the variation inside one.
BLANK = 0.15  # The variation inside a crop, against that of its whole image.
FEWEST_GROUPS = 3


def find_suspects(
    parts: Sequence[Part],
    classifier: Classifier,
    exemplars: Sequence[Exemplars],
    clusters: np.ndarray,
    groups: np.ndarray | None,
) -> tuple[Suspect, ...]:
    """Worst first. `clusters` and `groups` are indexed by the examples' rows."""
    if not isinstance(reasoned := unwrapped(classifier), Reasoned):
        return ()
    suspects, weights = [], torch.add(*reasoned.plans()).amax(0).tolist()
    all_signs = [dict(_signs(found, clusters, groups)) for found in exemplars]
    # A flawless surface is blank too, so this sign counts only if most components show it.
    if 2 * sum("blank" in signs for signs in all_signs) <= len(parts):
        for signs in all_signs:
            signs.pop("blank", None)
    for part, weight, signs in zip(parts, weights, all_signs, strict=True):
        if signs:
            strengths = [strength for sign, (strength, _) in signs.items() if sign != "blank"]
            strong = "identical_pixels" in signs or len(strengths) > 1
            reason = f"It fires {', and '.join(text for _, text in signs.values())}."
            score = sum(strengths) + float("identical_pixels" in signs)
            suspects.append(
                Suspect(part.id, part.name, reason, tuple(signs), strong, score, weight)
            )
    return tuple(sorted(suspects, key=lambda suspect: (-suspect.score, -suspect.weight)))


def blank_areas(suspects: Sequence[Suspect]) -> str | None:
    blank = sum("blank" in suspect.signs for suspect in suspects)
    return f"Most of the model's components ({blank}) respond to blank areas." if blank else None


def shortcut_notices(suspects: Sequence[Suspect]) -> Iterator[Notice]:
    if blank := blank_areas(suspects):
        yield Notice(
            "shortcut",
            f"{blank} The model may rely on the lighting or the background, and fail when those "
            "change. Look at the components in the report.",
        )
    if strong := [suspect for suspect in suspects if suspect.strong]:
        ids = some([f"#{suspect.id}" for suspect in strong], 6)
        yield Notice(
            "shortcut",
            "The model may rely on a shortcut, such as a watermark, instead of the subject. Look "
            f"at {ids} in the report. The most suspect is #{strong[0].id}. {strong[0].reason} If "
            f"that is no real sign of the class, remove it by `edit` with {argument('ban')}.",
        )


def _signs(
    exemplars: Exemplars, clusters: np.ndarray, groups: np.ndarray | None
) -> Iterator[tuple[str, tuple[float, str]]]:
    values, examples = exemplars.values, exemplars.examples
    fired = values.argsort(descending=True, stable=True)[: int((values >= FIRES_FROM).sum())]
    if len(fired) < FEWEST_FIRINGS:
        return
    measured = {}
    if groups is not None:
        main_class = max(examples.classes(), key=lambda c: int(examples.has(c)[fired].sum()))
        of_class = groups[examples.of_class(main_class).rows]
        share, name = one_group(groups[examples[fired].rows], of_class)
        measured["one_group"] = (share, f"in one group, '{name}' ({share:.0%} of the time)")

    # Copies and photos of one object agree about everything, so each counts once.
    _, first = np.unique(clusters[examples[fired].rows], return_index=True)
    distinct = fired[np.sort(first)] if len(first) >= FEWEST_FIRINGS else fired
    distinct = distinct[:MOST_FIRINGS]
    found = list(
        zip(examples[distinct].rows, map(tuple, exemplars.regions[distinct].tolist()), strict=True)
    )
    rows, in_tiles = zip(*starmap(examples.in_tile, found), strict=True)
    regions = torch.tensor(in_tiles)
    if (regions[:, 2:] - regions[:, :2]).max() <= LARGEST_BOX:
        centres = torch.tensor([*starmap(examples.in_image, found)]).view(-1, 2, 2).mean(1)
        images = examples.pixels[np.array(rows[:CROPS_COMPARED])]
        crops = _crops(images, regions)
        same, blank = identical_pixels(crops), blank_share(crops, images)
        place, border = fixed_place(centres), on_border(centres)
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


def fixed_place(centres: Tensor) -> float:
    """The largest share of the centres (N × 2) that lie around one of them."""
    return float((torch.cdist(centres, centres) <= NEAR).float().mean(1).max())


def on_border(centres: Tensor) -> float:
    return float((torch.minimum(centres, 1 - centres).amin(1) <= BORDER).float().mean())


def identical_pixels(crops: Tensor) -> float:
    """The share of the crops (N × channels × h × w) whose middle recurs in most of the others.

    The middle is looked for anywhere in another crop, since a sticker needn't lie on the grid.
    """
    count, _, height, width = crops.shape
    rows, columns = max(2, height // 2), max(2, width // 2)
    top, left = (height - rows) // 2, (width - columns) // 2
    middles = crops[:, :, top : top + rows, left : left + columns].contiguous()
    energy = F.conv2d(crops.square(), torch.ones_like(middles[:1]))
    squares = energy - 2 * F.conv2d(crops, middles) + middles.square().sum((1, 2, 3))[:, None, None]
    differences = (squares.amin((2, 3)).clamp_min(0) / middles[0].numel()).sqrt()
    # Two flat patches, such as black background, are alike without being the same thing.
    variation = _variation(middles)
    recurs = (differences < IDENTICAL * variation) & ~torch.eye(count, dtype=torch.bool)
    return float(((recurs.sum(0) >= (count - 1) / 3) & (variation > FLAT)).float().mean())


def blank_share(crops: Tensor, images: Tensor) -> float:
    """The share of the crops that show next to nothing, though their images do."""
    return float((_variation(crops) < BLANK * _variation(images)).float().mean())


def _variation(pictures: Tensor) -> Tensor:
    # Several times faster than `var`, which took most of the search.
    offsets = pictures - pictures.mean((2, 3), keepdim=True)
    return offsets.square_().mean((1, 2, 3)).sqrt()


def one_group(firing: np.ndarray, of_class: np.ndarray) -> tuple[float, str]:
    """How far the firing images' commonest group exceeds its share of their class, and its name."""
    named = firing[firing != ""]
    if not len(named) or len(np.unique(of_class)) < FEWEST_GROUPS:
        return 0.0, ""
    names, counts = np.unique(named, return_counts=True)
    name = str(names[counts.argmax()])
    share, expected = counts.max() / len(firing), (of_class == name).mean()
    return float(share if expected <= share / 2 else 0), name
