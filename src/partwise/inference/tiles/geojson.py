"""Regions in the GeoJSON that QuPath reads from version 0.4: pixels, from the top left."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from PIL.ImageColor import getrgb

from partwise.core.results import Explanation
from partwise.core.wording import rejection_text
from partwise.report.colours import AMBER, MUTED, class_colour

if TYPE_CHECKING:
    from partwise.inference.tiles.results import Region

CREATOR = "partwise regions"


def feature_collection(regions: Iterable["Region"]) -> dict[str, Any]:
    features = list(map(_feature, regions))
    return {"type": "FeatureCollection", "creator": CREATOR, "features": features}


def _feature(region: "Region") -> dict[str, Any]:
    left, top, right, bottom = region.box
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
