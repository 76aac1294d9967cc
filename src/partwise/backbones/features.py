"""A backbone's features for a whole data set, computed once and then read from disk."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from partwise.backbones.backbone import Backbone
from partwise.backbones.cache import FeatureCache
from partwise.core.console import log, progress, track
from partwise.core.errors import TrainingError
from partwise.core.examples import Rows
from partwise.core.files import mapped, require_space
from partwise.core.processes import ProcessGroup, Workspace
from partwise.core.wording import argument

STORED_TYPE = np.dtype("<f2")
MOST_WORKERS = 8  # More would only wait for the GIL.
ACCELERATED_BATCH = 16

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


class Features:
    """One record per image: its grid of features, channels last, and then its embedding."""

    def __init__(self, path: Path, shape: tuple[int, int, int]) -> None:
        self.depth, self.height, self.width = shape
        self._path, self._length = path, _record_length(shape)

    @property
    def _records(self) -> np.ndarray:
        return mapped(self._path, STORED_TYPE).reshape(-1, self._length)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = torch.from_numpy(self._records[rows, : -self.depth]).float()
        return grids.view(-1, self.height, self.width, self.depth).permute(0, 3, 1, 2)

    def embeddings(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._records[rows, -self.depth :], dtype=np.float32)

    @torch.no_grad()
    def transform_(self, transformation: nn.Module, rows: np.ndarray) -> None:
        """Replace these images' grids by a transformation of the same shape."""
        record_size = self._length * STORED_TYPE.itemsize
        with self._path.open("r+b") as file:
            for row in track(rows.tolist(), "Whitening features", len(rows)):
                grid = transformation(self[np.array([row])]).permute(0, 2, 3, 1)
                file.seek(row * record_size)
                file.write(grid.numpy().astype(STORED_TYPE).tobytes())


class Grids:
    """A scratch file with room for a grid for each of these rows, read as N × D × H × W."""

    def __init__(
        self, workspace: Workspace, rows: np.ndarray, shape: Sequence[int], title: str
    ) -> None:
        self._path, self._shape = workspace.new_folder() / "grids", (*shape[1:], shape[0])
        self._size = math.prod(shape) * STORED_TYPE.itemsize
        require_space(self._path.parent, len(rows) * self._size, title, _remedy())
        self._path.touch()

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = mapped(self._path, STORED_TYPE).reshape(-1, *self._shape)[rows]
        return torch.from_numpy(grids).float().movedim(-1, 1)

    def put(self, row: int, cells: Tensor) -> None:
        """`cells` are H·W × D."""
        with self._path.open("r+b") as file:
            file.seek(row * self._size)
            file.write(cells.numpy().astype(STORED_TYPE).tobytes())


def extract_features(
    backbones: Sequence[Backbone],
    pixels: Rows,
    keys: Mapping[int, tuple[str, ...]],
    shape: tuple[int, int, int],
    workspace: Workspace,
) -> list[Features]:
    """Gather each backbone's features of the rows in `keys` into a scratch file.

    The run then no longer depends on the cache, which another run may evict or clear.
    """
    cache, folder = FeatureCache.from_environment(), workspace.new_folder()
    processes, record_size = workspace.processes, _record_length(shape) * STORED_TYPE.itemsize
    cache.reserve({key for row_keys in keys.values() for key in row_keys}, record_size)
    needed = len(backbones) * len(keys) * record_size
    require_space(folder, needed, "A working copy of the features", _remedy())

    paths = [folder / f"features-{backbone.depth}" for backbone in backbones]
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]

        def write(row: int, records: Sequence[bytes]) -> None:
            for file, record in zip(files, records, strict=True):
                file.seek(row * record_size)
                file.write(record)

        missing: dict[tuple[str, ...], list[int]] = {}
        for row, row_keys in keys.items():
            cached = [cache.get(key) or b"" for key in row_keys]
            if all(len(record) == record_size for record in cached):
                write(row, cached)
            else:
                missing.setdefault(row_keys, []).append(row)
        # Processes on other machines have other caches.
        missing = {key: rows for part in processes.from_all(missing) for key, rows in part.items()}
        to_compute = sum(map(len, missing.values()))
        log.debug("Features: %d cached, %d to compute", len(keys) - to_compute, to_compute)

        firsts = [rows[0] for rows in missing.values()]
        computed = _records(backbones, pixels, firsts, processes)
        for row_keys, records in zip(missing, computed, strict=True):
            for key, record in zip(row_keys, records, strict=True):
                cache.put(key, record)
            for row in missing[row_keys]:
                write(row, records)
    return [Features(path, shape) for path in paths]


def _records(
    backbones: Sequence[Backbone],
    pixels: Rows,
    rows: list[int],
    processes: ProcessGroup,
) -> Iterator[list[bytes]]:
    """Each row's records. Every process computes a share of the rows, and receives the rest."""
    deepest, depths = backbones[-1], [backbone.depth for backbone in backbones]
    if rows and processes.device.type != "cpu":  # The original may be answering requests meanwhile.
        deepest = copy.deepcopy(deepest).to(processes.device)

    size = 1 if processes.device.type == "cpu" else ACCELERATED_BATCH

    def compute(batch: list[int]) -> list[list[bytes]]:
        # Filled up, since the last bits depend on a batch's size. A resumed or partly cached run
        # would otherwise end with other weights.
        images = pixels[np.resize(batch, size)].to(processes.device)
        outputs = deepest.frozen(images, depths, bfloat16=processes.bfloat16)
        return [[_as_record(x[at], y[at]) for x, y in outputs] for at in range(len(batch))]

    own = rows[processes.rank :: processes.size]
    batches = (own[start : start + size] for start in range(0, len(own), size))
    mapper = parallel_map if processes.device.type == "cpu" else map
    share = chain.from_iterable(mapper(compute, batches))
    with progress("Computing features", len(rows)) as advance:
        for start in range(0, len(rows), processes.size):
            gathered = processes.from_all(next(share, list[bytes]()))[: len(rows) - start]
            yield from gathered
            advance(len(gathered))


def parallel_map(work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    """`map`, with PyTorch's threads divided among workers that stay just ahead of the caller.

    One image for each core is faster than all cores on one image, which is too little to share.
    """
    threads = torch.get_num_threads()
    each = math.ceil(threads / MOST_WORKERS)
    workers = threads // each
    pending: deque[Future[Outcome]] = deque()
    try:
        with ThreadPoolExecutor(workers, initializer=lambda: torch.set_num_threads(each)) as pool:
            for job in jobs:
                pending.append(pool.submit(work, job))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)  # The workers' setting is also the default for new threads.


def _as_record(features: Tensor, embedding: Tensor) -> bytes:
    record = torch.cat([features.movedim(0, -1).flatten(), embedding]).half()
    if not record.isfinite().all():
        message = (
            "The backbone computed features that are NaN or too large to store, so its weights may "
            f"be damaged. Train with another {argument('backbone')}."
        )
        raise TrainingError(message, kind="backbone")
    return record.cpu().numpy().astype(STORED_TYPE).tobytes()


def _remedy() -> str:
    return (
        f"Free some space, or use another disk: training keeps this copy beside {argument('out')}, "
        "and everything else keeps it in the folder that TMPDIR names."
    )


def _record_length(shape: tuple[int, int, int]) -> int:
    return math.prod(shape) + shape[0]
