import copy
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from lit_pretrain import training
from lit_pretrain.study.execution import worker
from lit_pretrain.study.planning.graph import Graph


@pytest.fixture(scope="module")
def with_design(tiny_study):
    """The tiny study in single precision, where any change in the order of sums would show."""
    graph = tiny_study.graph
    config = copy.deepcopy(graph.config) | {"precision": "32-true"}
    return lambda **settings: Graph(replace(graph.design, **settings), config, graph.seed)


@pytest.fixture(scope="module")
def one_worker(with_design, run_graph):
    return run_graph(with_design())


@pytest.fixture
def trained_by(monkeypatch):
    """The thread of each call of `training.train` in this process."""
    threads = []

    def train(*arguments, original=training.train):
        threads.append(threading.current_thread())
        original(*arguments)

    monkeypatch.setattr(training, "train", train)
    return threads


def test_each_stage_trains_once(white_study, run_graph, monkeypatch):
    ran = []

    def run(order, original=worker.run):
        ran.extend(draw for replica in order.replicas for draw in replica.draws)
        return original(order)

    monkeypatch.setattr(worker, "run", run)
    run_graph(white_study.graph)
    # In each fold: 1 + 3 for LLR, 3 + (1 + 2 + 3) for the control, and 3 for the linear model.
    assert len(ran) == len(white_study.graph.stages) == 2 * 16


def test_two_workers_give_the_results_of_one(
    one_worker, with_design, run_graph, assert_identical, trained_by
):
    assert_identical(one_worker, run_graph(with_design(workers=2)))
    assert not trained_by


@pytest.fixture
def dask():
    """The address of a cluster of two threads."""
    distributed = pytest.importorskip("dask.distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address


def test_a_dask_cluster_gives_the_results_of_one_worker(
    one_worker, with_design, run_graph, assert_identical, trained_by, dask
):
    assert_identical(one_worker, run_graph(with_design(dask=dask)))
    assert trained_by and threading.main_thread() not in trained_by


def test_a_dask_worker_that_keeps_dying_ends_in_a_message(compare, tiny, monkeypatch, dask):
    from distributed import KilledWorker

    def killed(*_):
        raise KilledWorker("job", SimpleNamespace(address="here"), 3)

    monkeypatch.setattr("joblib.Parallel.__call__", killed)
    run = compare(tiny(dask=dask))
    assert run.status == 1 and "A worker was killed" in run.err


def test_a_killed_worker_ends_in_a_message_and_finished_work_is_kept(compare, tiny, tmp_path):
    (marker := tmp_path / "kill").touch()
    config = tiny(workers=2)
    killer = {"class_path": "own_parts.Killer", "init_args": {"marker": str(marker)}}
    config["recipes"]["plain"]["callbacks"].append(killer)
    del config["methods"]["scratch"]
    run = compare(config)
    assert run.status == 1 and "A worker was killed" in run.err
    kept = {path: path.stat().st_mtime_ns for path in Path("study/stages").glob("*.record")}
    marker.unlink()
    assert compare(config, "--workers=1").status == 0
    assert kept and kept == {path: path.stat().st_mtime_ns for path in kept}
