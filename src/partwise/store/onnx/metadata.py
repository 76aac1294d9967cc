"""What an ONNX file says of its model, besides the graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from partwise.backbones.tiling import TileLayout
from partwise.core.errors import ModelError
from partwise.data.picture import REDUCE_ABOVE, ValueRange
from partwise.data.roi import Roi
from partwise.data.spec import DataSpec
from partwise.inference.engine import EIGHT_BITS, Peers
from partwise.inference.onnx_engine import OnnxEngine, open_session
from partwise.inference.postprocessor import Postprocessor
from partwise.store.migrations import data_spec_of, migrated_postprocessor
from partwise.store.onnx.first_format import FirstDecision, FirstEngine, first_postprocessor

# Format 1 has no description, and only the graph's first five outputs. Format 2 describes its
# model as a folder of format 3 does.
FORMAT_VERSION = 3


@dataclass(frozen=True)
class Description:
    """All that partwise needs to answer from the file as it would from the folder."""

    postprocessor: Postprocessor
    value_range: ValueRange | None  # as chosen in training, for images deeper than 8 bits
    reduce_above: int = REDUCE_ABOVE
    spans: tuple[tuple[float, float] | None, ...] = ()  # each concept's two ends
    data: DataSpec | None = None  # without paths; None if the file can't be evaluated
    roi: Roi | None = None
    tiles: TileLayout | None = None


_DESCRIPTION = TypeAdapter(Description)


def dump_metadata(description: Description, method: str) -> dict[str, str]:
    """The description is for partwise alone, and the other keys are for any program."""
    postprocessor = description.postprocessor
    values = {
        "classes": postprocessor.classes,
        "normal": postprocessor.decision.normal,
        "mm_per_pixel": postprocessor.mm_per_pixel,
        "components": [part.name for part in postprocessor.terms],
        "component_ids": [part.id for part in postprocessor.terms],
        "value_range": description.value_range or EIGHT_BITS,
        "method": method,
        "model_id": postprocessor.model_id,
        "format_version": FORMAT_VERSION,
        "description": _DESCRIPTION.dump_python(description),
    }
    return {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()
    }


def open_onnx(
    content: bytes, device: str = "cpu", processes: Peers | None = None
) -> tuple[OnnxEngine, Description]:
    """An engine that runs the file, and what the file says of its model."""
    session = open_session(content, device)
    takes_floats = any(given.type == "tensor(float)" for given in session.get_inputs())
    metadata = session.get_modelmeta().custom_metadata_map
    description = parse_metadata(metadata, takes_floats=takes_floats)
    is_first = isinstance(description.postprocessor.decision, FirstDecision)
    engine_type = FirstEngine if is_first else OnnxEngine
    reading = description.value_range, description.reduce_above, description.roi
    return engine_type(session, *reading, processes, description.tiles), description


def parse_metadata(metadata: Mapping[str, str], *, takes_floats: bool) -> Description:
    """The reverse of `dump_metadata`. Whatever the text, the only error is ModelError."""
    if "model_id" not in metadata:
        message = "It isn't a partwise model. Give a file that `export` wrote."
        raise ModelError(message, kind="not_a_model")
    try:
        if (version := int(metadata.get("format_version", 1))) > FORMAT_VERSION:
            raise ModelError(
                f"The file has format {version}, but this release of partwise reads formats up "
                f"to {FORMAT_VERSION}. Upgrade partwise.",
                kind="newer_format",
            )
        if version == 1:
            black, white = json.loads(metadata["value_range"])
            value_range = (black, white) if takes_floats else None
            return Description(first_postprocessor(metadata), value_range)
        document = json.loads(metadata["description"])
        if version == 2:
            document["postprocessor"] = migrated_postprocessor(document["readout"])
            document["data"] = data_spec_of(document["postprocessor"]["decision"])
        return _DESCRIPTION.validate_python(document)
    except (LookupError, TypeError, ValueError) as error:
        message = "Its metadata is damaged. Restore it from a copy, or export it again."
        raise ModelError(message, kind="damaged_model") from error
