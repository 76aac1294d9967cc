"""Regions in the GeoJSON that QuPath reads from version 0.4: pixels, from the top left."""

from collections.abc import Iterable
from typing import Any

from PIL.ImageColor import getrgb

from partwise.core.colours import AMBER, MUTED, class_colour
from partwise.core.results import Box, Explanation, Prediction
from partwise.core.wording import rejection_text

CREATOR = "partwise regions"


def feature_collection(regions: Iterable[tuple[Box, Prediction]]) -> dict[str, Any]:
    features = [_feature(box, region) for box, region in regions]
    return {"type": "FeatureCollection", "creator": CREATOR, "features": features}


def _feature(box: Box, region: Prediction) -> dict[str, Any]:
    left, top, right, bottom = box
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    places = [list(region.scores).index(label) for label in region.labels]
    name, colour = region.label, class_colour(places[0]) if places else MUTED
    if region.rejected:
        name, colour = rejection_text(None), AMBER
    chances = {f"Probability of {key}": one for key, one in (region.probabilities or {}).items()}
    notes = {"label": region.label, "model_id": region.model_id}
    if region.reject_reason:
        notes["reject_reason"] = region.reject_reason
    if isinstance(region, Explanation):
        notes["sentence"] = region.sentence
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {
            "objectType": "tile",
            "classification": {"name": name, "color": list(getrgb(colour))},
            "measurements": {"Confidence": region.confidence, **chances},
            "metadata": notes,
        },
    }
