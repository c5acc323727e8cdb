import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import TensorDataset

import lit_pretrain
from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.study import command as study_command

X = np.random.default_rng(0).normal(size=(60, 5))
Y = (X[:, 0] > 0).astype(int)
HIDDEN = np.where(np.arange(60) < 40, Y, -1)


@pytest.fixture
def compare(command, monkeypatch):
    monkeypatch.setattr(study_command, "write_report", lambda _, __, path: path.touch())
    settings = {"methods": ["random-probe"], "folds": 2, "workers": 1, "recipes.linear.steps": 20}
    return lambda *data, **options: lit_pretrain.compare(*data, **settings | options)


def test_arrays_frames_and_datasets_give_the_same_study(compare):
    labelled = TensorDataset(torch.tensor(X[:40]), torch.tensor(Y[:40]))
    studies = [
        compare(X, HIDDEN),
        compare(labelled, unlabeled=TensorDataset(torch.tensor(X[40:]))),
        compare(pd.DataFrame(X).assign(kind=[*Y[:40], *[None] * 20]), label="kind"),
    ]
    assert len({tuple(study.results.test_error) for study in studies}) == 1
    assert studies[0].results.labels.tolist() == [20, 20] and studies[2].best.classes == ["0", "1"]
    assert list(studies[2].predict(pd.DataFrame(X)).prediction) == list(
        studies[0].predict(X).prediction
    )


def test_a_test_set_and_text_labels(compare):
    names = np.array(["no", "yes"])[Y]
    study = compare(X[:40], list(names[:40]), test=(X[40:], names[40:]), out="study")
    assert study.best.classes == ["no", "yes"] and "on the 20 test examples" in " ".join(
        study.verdict.split()
    )
    with pytest.raises(ConfigError, match="No method is named typo"):
        study.contrast("typo", "random-probe")


def test_labels_must_match_the_examples(compare):
    with pytest.raises(ConfigError, match="y needs as many"):
        compare(X, Y[:5])


def test_answers_keep_the_frames_index_and_the_labels_type(compare):
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=10 * Y)
    study, shuffled = (
        compare(frame, "kind", folds=np.int64(2), ignore=frame.columns[4:5]),
        frame.sample(frac=1),
    )
    assert len(study.best.input_format.inputs) == 4
    answers = study.predict(shuffled)
    assert answers.index.equals(shuffled.index) and answers.prediction.dtype == np.int64
    pd.testing.assert_series_equal(answers.prediction.sort_index(), study.predict(frame).prediction)


def test_a_callers_default_type_changes_nothing(compare):
    expected = compare(X, Y).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        pd.testing.assert_frame_equal(compare(X, Y).predict(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_refusal_names_the_argument_and_no_file(compare):
    with pytest.raises(DataError, match=r"^`unlabeled` has NaN"):
        compare(X, Y, unlabeled=X * np.nan)
