"""Answering together the requests that wait for a worker. No request waits for company."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_TOGETHER = 8


class _Request(NamedTuple, Generic[T, R]):
    item: T
    size: int
    answer: Future[R]


class Batcher(Generic[T, R]):
    """`work` answers a list of items, whose sizes add up to at most `capacity`."""

    def __init__(
        self, work: Callable[[list[T]], Sequence[R]], pool: Executor, capacity: int
    ) -> None:
        self._work, self._pool, self._capacity = work, pool, capacity
        self._waiting: deque[_Request[T, R]] = deque()
        self._lock = Lock()

    def submit(self, item: T, size: int) -> Future[R]:
        answer: Future[R] = Future()
        self._waiting.append(_Request(item, size, answer))
        self._pool.submit(self._answer_next)
        return answer

    def _answer_next(self) -> None:
        batch: list[_Request[T, R]] = []
        with self._lock:
            while self._waiting and len(batch) < MOST_TOGETHER:
                if batch and sum(r.size for r in (*batch, self._waiting[0])) > self._capacity:
                    break
                if (request := self._waiting.popleft()).answer.set_running_or_notify_cancel():
                    batch.append(request)
        if batch:
            self._answer(batch)

    def _answer(self, batch: list[_Request[T, R]]) -> None:
        try:
            answers = self._work([request.item for request in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
            else:  # One client's broken image must not fail another's request.
                for request in batch:
                    self._answer([request])
        else:
            for request, answer in zip(batch, answers, strict=True):
                request.answer.set_result(answer)
