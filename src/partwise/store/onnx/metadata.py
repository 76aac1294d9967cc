"""What an ONNX file says of its model, besides the graph."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from partwise.core.errors import ModelError
from partwise.data.picture import REDUCE_ABOVE, ValueRange
from partwise.inference.postprocessor import Postprocessor
from partwise.store.onnx.first_format import FirstReadout

FORMAT_VERSION = 2  # Format 1 has no description, and only the graph's first five outputs.
EIGHT_BITS: ValueRange = (0.0, 255.0)
RUNNER_UP = -1  # as the class to explain against


@dataclass(frozen=True)
class Description:
    """All that partwise needs to answer from the file as it would from the folder."""

    postprocessor: Postprocessor
    value_range: ValueRange | None  # as chosen in training, for images deeper than 8 bits
    reduce_above: int = REDUCE_ABOVE
    spans: tuple[tuple[float, float] | None, ...] = ()  # each concept's two ends


_DESCRIPTION = TypeAdapter(Description)


def dump_metadata(description: Description, method: str) -> dict[str, str]:
    """The description is for partwise alone, and the other keys are for any program."""
    postprocessor = description.postprocessor
    values = {
        "classes": postprocessor.classes,
        "components": [part.name for part in postprocessor.terms],
        "component_ids": [part.id for part in postprocessor.terms],
        "value_range": description.value_range or EIGHT_BITS,
        "method": method,
        "model_id": postprocessor.model_id,
        "format_version": FORMAT_VERSION,
        "description": _DESCRIPTION.dump_python(description),
    }
    return {key: one if isinstance(one, str) else json.dumps(one) for key, one in values.items()}


def parse_metadata(metadata: Mapping[str, str], *, takes_floats: bool) -> Description:
    """The reverse of `dump_metadata`. Whatever the text, the only error is ModelError."""
    if "model_id" not in metadata:
        raise ModelError("It isn't a file that `partwise export` wrote.", kind="not_a_model")
    try:
        if (version := int(metadata.get("format_version", 1))) > FORMAT_VERSION:
            raise ModelError(
                f"The file has format {version}, but this release of partwise reads formats up "
                f"to {FORMAT_VERSION}. Upgrade partwise.",
                kind="newer_format",
            )
        if version > 1:
            return _DESCRIPTION.validate_python(json.loads(metadata["description"]))
        black, white = json.loads(metadata["value_range"])
        return Description(FirstReadout.of(metadata), (black, white) if takes_floats else None)
    except (KeyError, TypeError, ValueError) as error:
        message = "Its metadata is damaged. Restore it from a copy, or export it again."
        raise ModelError(message, kind="damaged_model") from error
