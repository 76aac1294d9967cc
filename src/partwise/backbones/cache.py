"""The feature cache: one file per image, named by all that its features depend on."""

import contextlib
import hashlib
import os
import re
import time
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import ByteSize, TypeAdapter, ValidationError

from partwise.core.errors import InputError, bad_setting
from partwise.core.files import PARTIAL_SUFFIX, human_size, require_space, write_atomically
from partwise.core.results import Result
from partwise.core.wording import argument

DEFAULT_CAP = 20 * 10**9
_ENTRY_NAME = re.compile(r"[0-9a-f]{40}\.features")
_LEFTOVER_NAME = re.compile(r"\.[0-9a-f]{32}" + re.escape(PARTIAL_SUFFIX))
_CHECKSUM_BYTES = 4
_SECONDS_UNTIL_ABANDONED = 3600


@dataclass(frozen=True)
class CacheUsage(Result):
    path: str
    entries: int
    bytes: int
    cap_bytes: int


def cache_key(content: bytes, context: str) -> str:
    """Name an entry by the image's content and by how its features were computed."""
    return hashlib.blake2b(content + context.encode(), digest_size=20).hexdigest()


class FeatureCache:
    """Several runs may share it without a lock.

    Entries appear atomically and carry a checksum, and one that is missing or damaged is a miss.
    """

    def __init__(self, folder: Path, cap: int = DEFAULT_CAP) -> None:
        self.folder = folder
        self.cap = cap

    @classmethod
    def from_environment(cls) -> "FeatureCache":
        folder = os.environ.get("PARTWISE_CACHE") or platformdirs.user_cache_dir("partwise", False)
        cap = os.environ.get("PARTWISE_CACHE_SIZE") or DEFAULT_CAP
        try:
            return cls(Path(folder).expanduser(), int(TypeAdapter(ByteSize).validate_python(cap)))
        except ValidationError:
            message = f"PARTWISE_CACHE_SIZE is '{cap}', which is not a size. Write it like 50GB."
            raise bad_setting(message) from None

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        content = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != _checksum(key, content):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Eviction goes by this time.
        return content

    def put(self, key: str, content: bytes) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another run may clear the cache, or on Windows be reading this very entry.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            write_atomically(path, _checksum(key, content) + content, durable=False)

    def reserve(self, keys: Collection[str], content_size: int) -> None:
        """Make room for a run's entries by evicting the least recently used of the others."""
        entry_size = content_size + _CHECKSUM_BYTES
        wanted = {self._path(key) for key in keys}
        needed = len(wanted) * entry_size
        if needed > self.cap:
            raise InputError(
                f"The features of these {len(wanted):,} images take {human_size(needed)}, but the "
                f"cache is capped at {human_size(self.cap)}. Set PARTWISE_CACHE_SIZE higher, or "
                f"train with a smaller {argument('image_size')}.",
                kind="cache_size",
            )
        missing = sum(not path.exists() for path in wanted)
        if missing:
            self._require_writable()
        self._remove_leftovers()
        own = set(map(str, wanted))
        others = sorted(
            (status.st_mtime, status.st_size, path)
            for path, status in self._files(_ENTRY_NAME)
            if path not in own
        )
        excess = needed + sum(size for _, size, _ in others) - self.cap
        for _, size, path in others:
            if excess <= 0:
                break
            _remove(path)
            excess -= size
        if missing:
            remedy = "Free some space, or set PARTWISE_CACHE to a folder on another disk."
            require_space(self.folder, missing * entry_size, "The feature cache", remedy)

    def usage(self) -> CacheUsage:
        sizes = [status.st_size for _, status in self._files(_ENTRY_NAME)]
        return CacheUsage(str(self.folder), len(sizes), sum(sizes), self.cap)

    def clear(self) -> None:
        """Delete the entries and nothing else: the folder may hold the user's own files."""
        for path, _ in [*self._files(_ENTRY_NAME), *self._files(_LEFTOVER_NAME)]:
            _remove(path)

    def _path(self, key: str) -> Path:
        return self.folder / "features" / key[:2] / f"{key}.features"

    def _files(self, name: re.Pattern[str]) -> Iterator[tuple[str, os.stat_result]]:
        """Every run lists the whole cache, and a `Path` for each file would take most of that."""
        for shard in self.folder.glob("features/*/"):
            with contextlib.suppress(OSError), os.scandir(shard) as files:
                for file in files:
                    if name.fullmatch(file.name):
                        with contextlib.suppress(FileNotFoundError):
                            yield file.path, file.stat()

    def _remove_leftovers(self) -> None:
        for path, status in self._files(_LEFTOVER_NAME):
            if time.time() - status.st_mtime > _SECONDS_UNTIL_ABANDONED:
                _remove(path)

    def _require_writable(self) -> None:
        probe = self.folder / "features" / f"probe-{os.getpid()}"
        try:
            probe.parent.mkdir(parents=True, exist_ok=True)
            probe.touch()
            probe.unlink(missing_ok=True)
        except OSError as error:
            cause = f"The cache {self.folder} can't be written to ({error.strerror})."
            remedy = "Set PARTWISE_CACHE to a folder that can."
            raise InputError(f"{cause} {remedy}", kind="cache") from error


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        Path(path).unlink()
