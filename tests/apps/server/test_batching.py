from concurrent.futures import ThreadPoolExecutor
from threading import Event

from partwise.apps.server.batching import MOST_TOGETHER, Batcher


def answered_after_a_wait(numbers, capacity=1000, cancelled=()):
    """Each number is its own size. Gives the batches, and the inverse of each number."""
    batches, release = [], Event()

    def invert(batch):
        batches.append(batch)
        return [1 / number for number in batch]

    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 60)
        batcher = Batcher(invert, pool, capacity)
        answers = [batcher.submit(number, number) for number in numbers]
        for index in cancelled:
            answers[index].cancel()
        release.set()
    return batches, answers


def test_waiting_requests_are_joined_and_each_gets_its_own_answer():
    numbers = list(range(1, MOST_TOGETHER + 3))
    batches, answers = answered_after_a_wait(numbers)
    assert batches == [numbers[:MOST_TOGETHER], numbers[MOST_TOGETHER:]]
    assert [answer.result(0) for answer in answers] == [1 / number for number in numbers]


def test_a_batch_keeps_to_its_capacity_and_leaves_out_who_has_gone():
    batches, _ = answered_after_a_wait([4, 1, 6, 5, 20, 2], capacity=10, cancelled=[1])
    assert batches == [[4, 6], [5], [20], [2]]


def test_a_bad_item_fails_only_its_own_request():
    _, (before, bad, after) = answered_after_a_wait([1, 0, 2])
    assert (before.result(0), after.result(0)) == (1, 0.5)
    assert isinstance(bad.exception(0), ZeroDivisionError)
