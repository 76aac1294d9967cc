"""What every demo ends with."""

from dataclasses import dataclass
from pathlib import Path

from partwise.core.files import write_atomically
from partwise.model import Model


@dataclass(frozen=True)
class Demo:
    model: Model
    data: Path
    explanation: Path


def explained(model: Model, data: Path, examples: Path, out: Path) -> Demo:
    """Explain the first of the `examples`."""
    page = out / "explanation.html"
    write_atomically(page, model.explain(min(examples.iterdir())).to_html().encode())
    return Demo(model, data, page)
