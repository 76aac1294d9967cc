"""What every format of annotations is read into."""

from dataclasses import dataclass
from pathlib import Path

from partwise.data.marks import Region, Size


@dataclass(frozen=True)
class Annotation:
    """What one file says about one image."""

    file: Path
    image: str
    """The image's path as the file gives it, or '' if the file is named after its image."""
    regions: tuple[Region, ...]
    size: Size | None = None
    """The size that the image should have, if the format says."""

    def __str__(self) -> str:
        return f"'{self.image}' in {self.file}" if self.image else str(self.file)
