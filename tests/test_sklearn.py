import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from lit_pretrain.sklearn import DBNClassifier, DBNTransformer

SMALL = {"hidden_layer_sizes": (16,), "pretrain_steps": 1, "batch_size": 200, "random_state": 0}
X, Y = make_blobs(90, 4, cluster_std=2, random_state=0)


def classifier(**settings):
    return DBNClassifier(**SMALL | {"steps": 12, "lr": 0.1} | settings)


def test_the_transformer_passes_scikit_learns_checks():
    check_estimator(DBNTransformer(**SMALL), on_skip=None)


def test_the_classifier_passes_scikit_learns_checks():
    check_estimator(classifier(), on_skip=None)


@pytest.mark.parametrize("names", [np.arange(3), np.array(["a", "b", "c"], dtype=object)])
def test_unlabelled_rows_are_pretrained_on_and_are_no_class(names):
    y = np.where(np.arange(90) < 30, names[Y], -1)
    model, without = classifier().fit(X, y), classifier().fit(X[:30], names[Y[:30]])
    assert list(model.classes_) == list(names) and model.score(X, names[Y]) > 0.9
    np.testing.assert_allclose(model.network_.preprocessing[0].mean, X.mean(0), atol=1e-5)
    assert not np.allclose(model.predict_proba(X), without.predict_proba(X))


def test_they_work_in_pipelines_searches_and_pickles_quietly(capfd, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    generator = torch.get_rng_state()
    pipeline = make_pipeline(DBNTransformer(**SMALL), LogisticRegression())
    for model, grid in [
        (pipeline, {"dbntransformer__noise": [0.1, 0.7]}),
        (classifier(), {"pretrain_steps": [0, 2]}),
    ]:
        search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, Y)
        assert search.best_score_ > 0.8
        assert np.array_equal(
            pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
        )
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir()) and not recwarn.list
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("mark", ["", None, np.nan, -1, "-1", "NA"])
def test_every_mark_means_unlabelled_as_in_compare(mark):
    y = [*np.array(["a", "b", "c"])[Y[:60]].tolist(), *[mark] * 30]
    assert classifier(steps=1).fit(X, y).classes_.tolist() == ["a", "b", "c"]


def test_a_setting_makes_minus_one_a_class():
    assert classifier(steps=1, missing_labels=[]).fit(X, Y - 1).classes_.tolist() == [-1, 0, 1]


def test_a_frame_is_read_as_a_table():
    frame = pd.DataFrame({"noise": X[::-1, 0], "shop": pd.Categorical(np.array([5, 9, 7])[Y])})
    frame.loc[3, "noise"] = None
    model = classifier().fit(frame, Y)
    assert model.network_.input_format.inputs[1].categories == ["5", "7", "9"]
    assert np.array_equal(model.predict(frame[["shop", "noise"]]), Y)
    with pytest.warns(UserWarning, match=r"left out: id \(IDs\)"):
        classifier(steps=1).fit(frame.assign(id=range(90)), Y)


def test_a_label_that_is_taken_to_mean_unlabelled_is_warned_of():
    rows, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3 - 1
    with pytest.warns(UserWarning, match="10 labels of -1 .* missing_labels"):
        DBNClassifier(pretrain_steps=0, steps=1).fit(rows, y)
