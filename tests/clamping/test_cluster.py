import math
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import dask
import numpy as np
import pytest
from distributed import LocalCluster
from oracles import assert_brackets, enumerate_model

import clampz as cz
from clampz.core.budget import Budget
from clampz.core.executors import connect, map_tasks, share
from clampz.graph.shapes import complete
from clampz.models.families import random_model

MODEL = random_model(10, complete(10), np.random.default_rng(0), max_field=1, max_weight=2)
OPTIONS = {"count": 4, "select": "maxw", "method": cz.trw, "max_iterations": 20}


def local_cluster(processes):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )


def test_an_executor_changes_nothing():
    expected = cz.clamp_and_sum(MODEL, **OPTIONS)
    with (
        ThreadPoolExecutor(2) as threads,
        local_cluster(False) as cluster,
        connect(cluster.scheduler_address) as remote,
    ):
        for executor in (threads, remote):
            result = cz.clamp_and_sum(MODEL, executor=executor, **OPTIONS)
            assert (result.upper, result.clamped) == (expected.upper, expected.clamped)
            np.testing.assert_array_equal(result.marginals, expected.marginals)
        assert cluster.scheduler.n_tasks >= 2 + 4 + 8 + 16


def test_the_shared_value_is_sent_once_and_outlives_killed_workers(tmp_path):
    sent = []

    class Counted:  # local, so that Dask sends it by value
        def __reduce__(self):
            sent.append(1)
            return int, ("100",)

    def work(shared, task, budget):
        import os
        import signal

        if task == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return shared + task

    with local_cluster(True) as cluster, connect(cluster.scheduler_address) as executor:
        shared, budget = share(executor, Counted()), Budget.start(time_limit=120)
        for _ in range(2):
            assert dict(map_tasks(executor, work, shared, range(8), budget)) == {i: 100 + i for i in range(8)}
    assert (tmp_path / "killed").exists()
    assert len(sent) == 1


def test_a_lost_scheduler_still_leaves_an_answer(monkeypatch):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "2s"})  # or closing takes half a minute
    with impatient, local_cluster(False) as cluster, connect(cluster.scheduler_address) as executor:
        submit, submitted = executor.submit, []

        def submit_until_lost(*arguments):
            submitted.append(submit(*arguments))
            if len(submitted) == 10:
                cluster.sync(cluster.scheduler.close)
            return submitted[-1]

        monkeypatch.setattr(executor, "submit", submit_until_lost)
        with pytest.warns(UserWarning, match="lost some branches"):
            result = cz.clamp_and_sum(MODEL, executor=executor, time_limit=60, **OPTIONS)
    assert result.upper == cz.clamp_and_sum(MODEL, **OPTIONS).upper


def test_an_executor_that_hangs_leaves_the_bounds_so_far():
    release = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(release.wait, 60)
        result = cz.clamp_and_sum(MODEL, executor=executor, time_limit=0.2, **OPTIONS)
        release.set()
    assert (result.stop_reason, result.clamped) == ("time", ())
    assert result.upper < math.inf
    assert_brackets(result, enumerate_model(MODEL).log_z)


def test_outcomes_come_as_they_finish_and_errors_are_raised():
    def work(shared, task, budget):
        time.sleep(task)
        return shared / task, budget.remaining

    with ThreadPoolExecutor(2) as executor:
        outcomes = list(map_tasks(executor, work, 1, [0.5, 0.01], Budget.start(time_limit=30)))
        assert [(index, ratio) for index, (ratio, _) in outcomes] == [(1, 100), (0, 2)]
        assert all(20 < remaining < 30 for _, (_, remaining) in outcomes)
        with pytest.raises(ZeroDivisionError):
            list(map_tasks(executor, work, 1, [0], Budget.start()))


def test_a_method_that_cannot_be_pickled_is_an_error_and_not_a_lost_task():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor, pytest.raises(cz.InputError, match="sent"):
        cz.clamp_and_sum(MODEL, method=lambda model: cz.Result(0), executor=executor)


def test_connecting_without_dask_or_to_nonsense_is_one_plain_line(monkeypatch):
    with pytest.raises(cz.InputError, match=r"^cannot reach the scheduler at nonsense://[^\n]*$"):
        connect("nonsense://127.0.0.1").__enter__()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(cz.InputError, match=r"clampz\[cluster\]"):
        connect("nonsense://127.0.0.1").__enter__()
