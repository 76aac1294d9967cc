import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest
import torch

from partwise.backbones.features import parallel_map


@pytest.fixture(autouse=True)
def _three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_jobs_run_together_on_one_thread_each_and_come_back_in_order():
    all_three = threading.Barrier(3, timeout=30)

    def work(job):
        all_three.wait()
        return job, torch.get_num_threads()

    assert list(parallel_map(work, range(9))) == [(job, 1) for job in range(9)]


def test_workers_stay_just_ahead_of_the_reader():
    jobs = count()
    assert list(islice(parallel_map(str, jobs), 5)) == list("01234")
    assert next(jobs) == 5 + 3


def test_an_error_reaches_the_reader_and_later_threads_get_all_cores_again():
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda job: 1 / job, [2, 1, 0, 3]))
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 3
