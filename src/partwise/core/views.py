"""How a model looks at its images, and what else was tried."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class View:
    """`depth` is the block of the `backbone` that is read. From scratch, both are None."""

    backbone: str | None
    depth: int | None
    image_size: tuple[int, int]

    def __str__(self) -> str:
        block = f"block {self.depth} of " if self.depth else ""
        source = f"{block}{self.backbone}" if self.backbone else "from scratch"
        return "{}, at {}x{} px".format(source, *self.image_size)


@dataclass(frozen=True)
class Candidate(View):
    """A view's out-of-fold figures on some training `images`: a quick probe's, not a model's."""

    log_loss: float
    accuracy: float
    images: int
    chosen: bool

    def __str__(self) -> str:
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
