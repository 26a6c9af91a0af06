import os
import time

import pytest

from pleura.errors import UsageError
from pleura.runner import QUEUED_A_WORKER, Runner


def test_results_keep_their_order_when_later_items_finish_first():
    def slow_at_first(item):
        time.sleep(0.02 if item < 2 else 0)
        return item * 2

    assert list(Runner(jobs=4).map(slow_at_first, range(50), "")) == list(range(0, 100, 2))


def test_work_does_not_run_far_ahead_of_its_reader():
    started = []
    results = Runner(jobs=2, progress=False).map(started.append, range(1000), "")
    next(results)
    results.close()
    assert len(started) <= 2 * QUEUED_A_WORKER


def test_progress_goes_to_standard_error(capsys):
    list(Runner().map(str, range(3), "Counting"))
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Counting" in printed.err and "3/3" in printed.err


def test_all_cores_are_those_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {4, 5, 6}, raising=False)
    assert Runner().workers == Runner(jobs=-1).workers == 3


def test_zero_jobs_is_wrong_usage():
    with pytest.raises(UsageError, match="--jobs"):
        Runner(jobs=0)


def test_long_work_learns_that_its_run_was_abandoned():
    steps = []

    def work(item):
        if item == 0:
            time.sleep(0.05)
            raise KeyboardInterrupt
        for step in range(1000):
            steps.append(step)
            time.sleep(0.005)
            Runner.current().stop_if_abandoned()

    with pytest.raises(KeyboardInterrupt):
        list(Runner(jobs=2).map(work, range(2), ""))
    assert len(steps) < 1000
