from pathlib import Path

import pandas as pd
import pytest

from lit_pretrain.study.execution import worker


def rows():
    return pd.read_csv("study/results.csv").drop(columns="seconds")


@pytest.fixture
def jobs(monkeypatch):
    """Keeps the keys of each job that has run, and interrupts the job after `jobs.limit`."""

    def run(order, original=worker.run):
        if len(run.keys) == run.limit:
            raise KeyboardInterrupt
        run.keys.append([replica.key for replica in order.replicas])
        return original(order)

    run.keys, run.limit = [], None
    monkeypatch.setattr(worker, "run", run)
    return run


def test_a_stopped_study_keeps_its_work_and_ends_the_same(tiny, tiny_study, compare, jobs):
    jobs.limit = 3
    assert "Interrupted" in compare(tiny()).status
    assert not Path("study/results.csv").exists()
    jobs.limit = None
    assert compare(tiny()).status == 0
    assert sorted(key for job in jobs.keys for key in job) == sorted(tiny_study.graph.stages)
    columns = ["method", "labels", "fold", "val_error", "test_error", "train_error"]
    pd.testing.assert_frame_equal(rows()[columns], tiny_study.rows[columns], atol=1e-6)


def test_a_complete_study_says_so_and_refuses_another_config(tiny, compare, jobs):
    config = tiny(labels=[9])
    first = compare(config)
    assert "With 9 labels, unlabelled data" in first.out
    table, jobs.limit = Path("study/results.csv").read_bytes(), len(jobs.keys)
    again = compare(config, "--workers=2")
    assert again.status == 0 and "already complete" in again.out
    assert again.out.partition("\n\nThe study in")[0].strip() in first.out
    other = compare(config, "--seed_everything=1")
    assert other.status == 1 and "different config" in other.err
    assert Path("study/results.csv").read_bytes() == table


def test_a_failed_run_is_shown_and_does_not_stop_the_rest(tiny, compare, jobs):
    config = tiny(labels=[9])
    config["networks"]["net"]["layers"]["h1"]["lr"] = 1e30
    run = compare(config)
    assert run.status == 1 and "2 of 4 models failed" in run.err and "diverged" in run.err
    assert "failed" in run.out and "There is no verdict" in run.out
    table = rows().set_index("method")
    assert table.failure["pretrained"].str.contains("Layer h1 diverged").tolist() == [True] * 2
    assert table.test_error["pretrained"].isna().all()
    assert table.test_error["scratch"].notna().tolist() == [True] * 2
    assert Path("study/best/model.ckpt").exists()
    # It isn't complete: the next start tries the failed stage again, and no other.
    done = len(jobs.keys)
    assert compare(config).status == 1
    assert len(jobs.keys) == done + 1


def test_a_study_in_which_all_fails_still_reports(tiny, command):
    config = tiny(labels=[9], folds=1, out="study")
    config["recipes"]["plain"]["model"]["init_args"]["optimizer"]["init_args"]["lr"] = 1e30
    run = command("compare", config)
    assert run.status == 1 and "2 of 2 models failed" in run.err
    assert rows().failure.str.contains("diverged").tolist() == [True] * 2
    assert "failed" in Path("study/report.html").read_text(encoding="utf-8")
    assert not Path("study/best").exists()


def test_a_study_of_transitions_leaves_no_weights(tiny, compare):
    pairs = [[["a"], ["b", "c"]]]
    assert compare(tiny(labels=[8], folds=1, transitions={"pairs": pairs})).status == 0
    assert rows()[["source", "target"]].to_numpy().tolist() == [["a", "b c"]] * 2
    assert not list(Path("study").rglob("*.ckpt"))
