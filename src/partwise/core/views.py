"""How a model looks at its images, and what else was tried."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class View:
    """`depth` is the block of the `backbone` that is read. From scratch, both are None.

    Without `shared_parts`, components are matched anywhere in the image: with one cell or, for
    textures, with the mean of a square of `smoothing` cells a side. With a `tile`, each part of the
    image that has this height and width is read at `image_size`.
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
    """A view's out-of-fold figures on some training `images`: a quick probe's, not a model's.

    With a normal class it has no `log_loss`, and `accuracy` is the share of made-up defects found.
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
