"""One image for each core: faster than all cores on one image, which is too small to share well."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

MOST_WORKERS = 8  # More would queue for Python's lock.


def side_by_side(work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    """`map`, with PyTorch's threads dealt out among workers that stay just ahead of the reader."""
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
