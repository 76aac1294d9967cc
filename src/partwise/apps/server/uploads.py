"""Limits on uploads: on the time that they take to arrive, and on the pixels in memory."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from partwise.apps.server.batching import Batcher
from partwise.data.decoding import count_pixels

T = TypeVar("T")

SECONDS_OF_PATIENCE = 20.0
SLOWEST_BYTES_A_SECOND = 1000
SMALL_PIXELS = 4_000_000
SMALL_AT_ONCE = 4
_POLL_SECONDS = 0.2
_HANG_UP = {"Connection": "close"}


class Uploads:
    """Large images are decoded one at a time, in a pool of their own, so small ones never wait.

    Size is measured in pixels, since 152 kB of PNG can hold 48 megapixels. Large images always use
    the same thread, because the allocator reuses freed memory only within a thread.
    """

    def __init__(self, is_stopping: Callable[[], bool]) -> None:
        self._is_stopping = is_stopping
        self._small, self._large = ThreadPoolExecutor(SMALL_AT_ONCE), ThreadPoolExecutor(1)

    async def handle(self, upload: UploadFile, work: Callable[[bytes], T]) -> T:
        """Give the file's content to `work` when its turn comes. Until then it stays spooled."""
        is_small = await self._run_in(self._small, upload, count_pixels) <= SMALL_PIXELS
        return await self._run_in(self._small if is_small else self._large, upload, work)

    async def handle_slow(self, upload: UploadFile, work: Callable[[bytes], T]) -> T:
        """Like `handle`, for work that is slow even on a small image."""
        return await self._run_in(self._large, upload, work)

    def batched(
        self, work: Callable[[list[bytes]], Sequence[T]]
    ) -> Callable[[UploadFile], Awaitable[T]]:
        """Like `handle`, but small images that wait go to `work` together."""
        batcher: Batcher[UploadFile, T] = Batcher(
            lambda uploads: work(list(map(self._content, uploads))), self._small, SMALL_PIXELS
        )

        async def handle(upload: UploadFile) -> T:
            if (pixels := await self._run_in(self._small, upload, count_pixels)) <= SMALL_PIXELS:
                # A few pixels may come in a large file, which is in memory meanwhile too.
                size = max(pixels, upload.size or 0)
                return await asyncio.wrap_future(batcher.submit(upload, size))
            return await self.handle_slow(upload, lambda image: work([image])[0])

        return handle

    def timed(self, receive: Receive) -> Receive:
        """Gives up on a request's body when it stalls or only trickles, or the server stops."""
        deadline = time.monotonic() + SECONDS_OF_PATIENCE

        async def receive_in_time() -> Message:
            nonlocal deadline
            arriving = asyncio.ensure_future(receive())
            try:
                while not (await asyncio.wait([arriving], timeout=_POLL_SECONDS))[0]:
                    self._require_running()
                    _require_before(deadline)
            finally:
                arriving.cancel()
            message = arriving.result()
            # Each byte extends the deadline, though never beyond a fresh timeout.
            earned = len(message.get("body", b"")) / SLOWEST_BYTES_A_SECOND
            deadline = min(deadline + earned, time.monotonic() + SECONDS_OF_PATIENCE)
            if message.get("more_body"):
                self._require_running()
                _require_before(deadline)
            return message

        return receive_in_time

    async def _run_in(self, pool: Executor, upload: UploadFile, work: Callable[[bytes], T]) -> T:
        return await asyncio.wrap_future(pool.submit(lambda: work(self._content(upload))))

    def _content(self, upload: UploadFile) -> bytes:
        self._require_running()
        upload.file.seek(0)
        return upload.file.read()

    def _require_running(self) -> None:
        if self._is_stopping():
            raise HTTPException(503, "The server is stopping.", _HANG_UP)


def _require_before(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise HTTPException(408, "The upload stalled. Send it again.", _HANG_UP)
