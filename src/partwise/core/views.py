"""How a model looks at its images, and what else was tried."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class View:
    """How a model reads an image. See docs/how-it-works/views.md.

    Attributes:
        backbone: The pretrained network, or None for a model that was trained from scratch.
        depth: The block of the backbone whose features are read.
        image_size: The height and width to which an image, or a tile, is resized.
        shared_parts: The number of parts that all classes share. With 0, components are matched
            anywhere in the image.
        smoothing: For textures, features are averaged over a square of this many cells a side.
        tile: The height and width of a tile, if the model reads large images in tiles.
    """

    backbone: str | None
    depth: int | None
    image_size: tuple[int, int]
    shared_parts: int = field(default=0, kw_only=True)
    smoothing: int = field(default=1, kw_only=True)
    tile: tuple[int, int] | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        block = f"block {self.depth} of " if self.depth else ""
        source = f"{block}{self.backbone}" if self.backbone else "from scratch"
        parts = f", with {self.shared_parts} shared parts" if self.shared_parts else ""
        parts += f", in areas of {self.smoothing}x{self.smoothing} cells" * (self.smoothing > 1)
        size = "at {}x{} px".format(*self.image_size)
        if self.tile:
            shrunk = f" read {size}" * (self.tile != self.image_size)
            size = "in tiles of {}x{} px{}".format(*self.tile, shrunk)
        return f"{source}, {size}{parts}"


@dataclass(frozen=True)
class Candidate(View):
    """A view that training tried. Its figures are a quick probe's, and not a model's.

    Attributes:
        log_loss: The probe's cross-validated log loss. None with a normal class.
        accuracy: Its cross-validated accuracy or, with a normal class, the share of made-up
            defects that it found.
        images: The number of training images that it was tried on.
        chosen: Whether the model uses this view.
    """

    log_loss: float | None
    accuracy: float
    images: int
    chosen: bool

    def __str__(self) -> str:
        figures = f"{self.accuracy:.0%} of small made-up defects found"
        if self.log_loss is not None:
            figures = f"log loss {self.log_loss:.3f}, {self.accuracy:.1%} right out of fold"
        return f"{super().__str__()}: {figures}{' (chosen)' if self.chosen else ''}"


@dataclass(frozen=True)
class ViewChoice:
    """What a model remembers of the search. Without a depth, it reads the last block."""

    depth: int | None = None
    candidates: tuple[Candidate, ...] = ()
    reason: str = ""

    def naming(self, backbone: str | None) -> "ViewChoice":
        """With the backbone under this name: a private model has no paths."""
        named = (
            replace(view, backbone=backbone or view.backbone) if view.backbone else view
            for view in self.candidates
        )
        return replace(self, candidates=tuple(named))
