import csv

import pandas as pd
import pytest

from lit_pretrain.runs.spreadsheet import write_csv
from lit_pretrain.study.analysis import results


class Rigged:
    """A store whose stages have the given validation errors, by their number of labels."""

    def __init__(self, study, errors):
        self.study, self.errors, self.is_done = study, errors, study.store.is_done

    def record(self, key):
        error = self.errors.get(self.study.graph.stages[key].draw.labels)
        return self.study.store.record(key) | {"val_error": error}


@pytest.mark.parametrize(
    ("errors", "standing"),
    [
        ((0.3, 0.2, 0.1), [9, 19, 30]),
        ((0.2, 0.2, 0.2), [9, 19, 30]),
        ((0.2, 0.1, 0.3), [9, 19, 19]),
    ],
)
def test_an_earlier_model_stands_only_if_it_validates_better(white_study, errors, standing):
    store = Rigged(white_study, dict(zip((9, 19, 30), errors, strict=True)))
    table = results.table(results.gather(white_study.graph, store, {}))
    assert table.standing_labels.tolist() == standing * 6


def test_an_earlier_model_does_not_hide_a_failure(white_study):
    graph = white_study.graph
    failures = {graph.cells[2].candidates[30].key: "It diverged."}
    table = results.table(results.gather(graph, white_study.store, failures))
    assert table.failure.tolist() == ["", "", "It diverged."] + [""] * 15
    assert table.test_error.isna().tolist() == table.failure.astype(bool).tolist()


def test_the_table_has_a_row_for_each_model_and_no_idle_column(tiny_study):
    table = tiny_study.findings.table
    assert list(table) == [
        "method", "network", "labels", "fold", "val_error", "test_error", "train_error", "seconds",
        "failure",
    ]  # fmt: skip
    assert len(table) == len(table.groupby(["method", "labels", "fold"])) == 8


def test_names_like_formulas_stay_text(tmp_path):
    names = ["=1+1", "+a", "-1 1", "@sum", "\tx", 'plain, "a=b"']
    write_csv(pd.DataFrame({"method": names, "gain": -0.5}), tmp_path / "results.csv")
    with (tmp_path / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows] == [f"'{name}" for name in names[:-1]] + names[-1:]
    assert {row["gain"] for row in rows} == {"-0.5"}
