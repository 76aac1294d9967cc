"""A backbone's features for a whole data set, computed once and then read from disk."""

import copy
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import FeatureCache
from partwise.backbones.workers import side_by_side
from partwise.console import log, progress, track
from partwise.errors import TrainingError
from partwise.files import require_space
from partwise.method import Rows
from partwise.team import Team

STORED_TYPE = np.dtype("<f2")


class Features:
    """One record per image: its grid of features, channels last, and then its embedding."""

    def __init__(self, path: Path, images: int, shape: tuple[int, int, int]) -> None:
        self.depth, self.height, self.width = shape
        self._records = np.memmap(path, STORED_TYPE, "r", shape=(images, _record_length(shape)))
        self._path = path

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = torch.from_numpy(self._records[rows, : -self.depth]).float()
        return grids.view(-1, self.height, self.width, self.depth).permute(0, 3, 1, 2)

    def embeddings(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._records[rows, -self.depth :], dtype=np.float32)

    @torch.no_grad()
    def transform_(self, transformation: nn.Module, rows: np.ndarray) -> None:
        """Replace these images' grids by a transformation of the same shape."""
        record_size = self._records[0].nbytes
        with self._path.open("r+b") as file:
            for row in track(rows.tolist(), "Whitening features", len(rows)):
                grid = transformation(self[np.array([row])]).permute(0, 2, 3, 1)
                file.seek(row * record_size)
                file.write(grid.numpy().astype(STORED_TYPE).tobytes())

    def close(self) -> None:
        """Release the file, which Windows can't delete while it is mapped."""
        del self._records


def precision_of(team: Team) -> str:
    """Part of a cache key."""
    return f"computed in {'bfloat16' if team.bfloat16 else 'float32'}, stored in float16"


def extract_features(
    backbone: Backbone,
    pixels: Rows,
    keys: Mapping[int, str],
    *,
    shape: tuple[int, int, int],
    cache: FeatureCache,
    folder: Path,
    team: Team,
) -> Features:
    """Gather the features of each row in `keys` into one file in `folder`.

    The run then no longer depends on the cache, which another run may evict or clear.
    """
    record_size = _record_length(shape) * STORED_TYPE.itemsize
    cache.reserve(set(keys.values()), record_size)
    remedy = "Free some space, or choose an --out on another disk."
    require_space(folder, len(keys) * record_size, "A working copy of the features", remedy)

    path = folder / "features"
    with path.open("wb") as file:
        missing: dict[str, list[int]] = {}
        for row, key in keys.items():
            record = cache.get(key)
            if record is None or len(record) != record_size:
                missing.setdefault(key, []).append(row)
            else:
                file.seek(row * record_size)
                file.write(record)
        # Members on other machines have other caches.
        missing = {key: rows for own in team.from_all(missing) for key, rows in own.items()}
        to_compute = sum(map(len, missing.values()))
        log.info("Features: %d cached, %d to compute", len(keys) - to_compute, to_compute)

        records = _records(backbone, pixels, [rows[0] for rows in missing.values()], team)
        for key, record in zip(missing, records, strict=True):
            cache.put(key, record)
            for row in missing[key]:
                file.seek(row * record_size)
                file.write(record)
    return Features(path, max(keys) + 1, shape)


def _records(backbone: Backbone, pixels: Rows, rows: list[int], team: Team) -> Iterator[bytes]:
    """Each member computes a share of them, and receives the rest."""
    if rows and team.device.type != "cpu":  # The original may be answering requests meanwhile.
        backbone = copy.deepcopy(backbone).to(team.device)

    def compute(row: int) -> bytes:
        return _compute(backbone, pixels[np.array([row])], team)

    each_of = side_by_side if team.device.type == "cpu" else map
    own = each_of(compute, rows[team.rank :: team.size])
    with progress("Computing features", len(rows)) as advance:
        for start in range(0, len(rows), team.size):
            turn = team.from_all(next(own, b""))[: len(rows) - start]
            yield from turn
            advance(len(turn))


@torch.no_grad()
def _compute(backbone: Backbone, image: Tensor, team: Team) -> bytes:
    # One image at a time: in a batch the last bits depend on the other images, and a resumed or
    # partly cached run would end with other weights.
    with team.mixed_precision():
        features, embedding = backbone.features_and_embedding(image.to(team.device))
    record = torch.cat([features.permute(0, 2, 3, 1).flatten(), embedding.flatten()]).half()
    if not record.isfinite().all():
        raise TrainingError(
            "The backbone gave features that are NaN or too large to store. Try another one.",
            kind="backbone",
        )
    return record.cpu().numpy().astype(STORED_TYPE).tobytes()


def _record_length(shape: tuple[int, int, int]) -> int:
    return math.prod(shape) + shape[0]
