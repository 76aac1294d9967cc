"""The values that a published backbone expects, as transformers' image processors make them."""

import json
from pathlib import Path

import numpy as np

from partwise.backbones.backbone import Normalisation
from partwise.core.console import log

PREPROCESSOR = "preprocessor_config.json"
_HALVES = Normalisation((0.5,) * 3, (0.5,) * 3)
_CLIP = Normalisation((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
# The other types were trained with ImageNet's statistics.
_USUAL = {"clip_vision_model": _CLIP, "siglip_vision_model": _HALVES, "vit": _HALVES}


def published_normalisation(folder: Path, model_type: str, channels: int) -> Normalisation:
    """The normalisation of the folder's image processor, restated for images in [0, 1]."""
    try:
        return _read(folder / PREPROCESSOR, _USUAL.get(model_type, Normalisation()), channels)
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"it needs a valid {PREPROCESSOR} ({error})") from error


def _read(path: Path, usual: Normalisation, channels: int) -> Normalisation:
    published = json.loads(path.read_bytes()) if path.exists() else {}

    def per_channel(key: str, default: tuple[float, ...]) -> np.ndarray:
        if (given := published.get(key)) is None:
            log.info("The backbone gives no %s, so the usual %s is used", key, default)
            given = default
        values = np.atleast_1d(np.array(given, float))
        fits = len(values) == channels or len(set(values)) == 1
        if not (fits and np.isfinite(values).all()):
            raise ValueError(f"{key} needs a number for each of the {channels} channels")
        return np.resize(values, channels)

    mean, std = np.zeros(channels), np.ones(channels)
    if published.get("do_normalize", True):
        mean, std = per_channel("image_mean", usual.mean), per_channel("image_std", usual.std)
    # A processor multiplies values from 0 to 255 by this, before it normalises them.
    factor = published.get("rescale_factor") or 1 / 255
    white = round(255 * (factor if published.get("do_rescale", True) else 1), 9)
    if white <= 0 or std.min() <= 0:
        raise ValueError("image_std and rescale_factor must be above 0")
    return Normalisation(tuple((mean / white).tolist()), tuple((std / white).tolist()))
