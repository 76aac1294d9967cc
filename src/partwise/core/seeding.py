"""Random numbers that can be drawn again."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(*key: object) -> Iterator[None]:
    """Draw random numbers that depend on `key` alone, and leave the caller's generator as it was.

    Everything random in training is drawn on the CPU.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(zlib.crc32(repr(key).encode()))
        yield
