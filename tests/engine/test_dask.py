"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import time
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest

from neuroprct import InputError, evaluate
from neuroprct.core.dask_cluster import Cluster
from tests.cohorts import NEW_TARGETS, every_method_on, planted

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def assert_identical(first, second, method="plda"):
    pd.testing.assert_frame_equal(first.performance, second.performance, check_exact=True)
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)
    assert (first[method].perc == second[method].perc).all()


@pytest.mark.parametrize("cv", ["loo", "3x2"])
def test_folds_and_half_samples_run_on_the_workers(client, cv):
    sample = planted(p=3000)
    options = {"cv": cv, "methods": ["plda", "ttest", "ispca", SelectKBest()]}
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        remote = evaluate(sample.X, sample.y, **options)
    assert len({task["worker"] for task in stream.data}) == 2
    assert_identical(remote, evaluate(sample.X, sample.y, **options))


def test_a_sequential_test_stops_alike_on_any_threads_and_on_the_workers(client):
    sample = planted(p=200, effect=0)
    options = {"methods": ["plda", "plr", "ttest"], "cv": 3, "permutations": "auto"}
    with joblib.parallel_config(backend="dask"):
        remote = evaluate(sample.X, sample.y, **options)
    assert remote.settings["permutations"] < 99
    for n_jobs in 1, 3:
        local = evaluate(sample.X, sample.y, n_jobs=n_jobs, **options)
        assert_identical(remote, local)
        pd.testing.assert_frame_equal(remote.tables["permutations"], local.tables["permutations"])


@pytest.mark.parametrize("target", NEW_TARGETS)
def test_a_number_and_three_classes_give_the_same_on_the_workers(client, target):
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        remote = evaluate(**every_method_on(target), cv=3)
    assert stream.data
    assert_identical(remote, evaluate(**every_method_on(target), cv=3), "lasso")


def test_killing_a_worker_changes_nothing(client):
    sample, options = planted(p=500), {"methods": "plda", "permutations": 30}
    victims = list(client.run(os.getpid).values())[:1]

    def kill(task, done):
        if task == "Permutations" and done > 0.2 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with joblib.parallel_config(backend="dask"):
        remote = evaluate(sample.X, sample.y, progress=kill, **options)
    assert not victims
    local = evaluate(sample.X, sample.y, **options)
    assert_identical(remote, local)
    pd.testing.assert_frame_equal(remote.tables["permutations"], local.tables["permutations"])


def test_every_worker_may_die_at_once_and_again(client):
    client.wait_for_workers(2)
    matrix, sums = np.arange(60.0).reshape(30, 2), []
    for total in Cluster(client, matrix).map(lambda row: matrix[row].sum(), range(30)):
        sums.append(total)
        if len(sums) in (2, 15):
            for process in client.run(os.getpid).values():
                os.kill(process, signal.SIGKILL)
            time.sleep(0.2)
    assert sums == matrix.sum(axis=1).tolist()


def test_a_task_is_sent_again_if_dask_gives_it_up_but_not_for_ever(client, monkeypatch):
    monkeypatch.setattr("neuroprct.core.dask_cluster.MAX_SETBACKS", 2)

    def given_up(item):
        raise distributed.KilledWorker("task", SimpleNamespace(address="a worker"), 3)

    with pytest.raises(InputError, match="keeps losing its workers"):
        list(Cluster(client, np.eye(2)).map(given_up, [0]))
    with pytest.raises(ZeroDivisionError):
        list(Cluster(client, np.eye(2)).map(lambda item: 1 / item, [0]))
