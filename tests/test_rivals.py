import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn import ensemble, linear_model, svm, tree

import lit_pretrain
from lit_pretrain.datamodules import Files
from lit_pretrain.rivals import ExtraTrees, Rival
from lit_pretrain.runs import checkpoint

CLASSIFIERS = [
    ensemble.ExtraTreesClassifier(60),
    ensemble.RandomForestClassifier(5, min_samples_leaf=3),
    ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    tree.DecisionTreeClassifier(),
    linear_model.LogisticRegression(),
]
REGRESSORS = [
    ensemble.ExtraTreesRegressor(5),
    ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3),
    linear_model.Ridge(),
]


class Given(Rival):
    def __init__(self, *estimators):
        self.estimators = estimators

    def candidates(self, data):
        yield from self.estimators


@pytest.fixture
def table(tmp_path):
    """Whole numbers, which meet thresholds exactly, with a gap and a category."""

    def make(label, count=120):
        rows = pd.DataFrame(np.random.default_rng(0).integers(9, size=(count, 3)), columns=[*"abc"])
        rows = rows.assign(label=label(rows), site=np.resize([*"nsw"], count))
        rows.loc[5, "c"] = None
        rows.to_csv(path := tmp_path / "data.csv", index=False)
        return Files(path, copies="none", metric="error", inner_validation=False)

    return make


@pytest.mark.parametrize("names", [["x", "y"], ["x", "y", "z"]])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=lambda own: type(own).__name__)
def test_a_stored_classifier_has_the_estimators_probabilities(table, estimator, names, tmp_path):
    data, rival = (
        table(lambda rows: np.array(names)[(rows.a + rows.b) * len(names) // 17]),
        Given(estimator),
    )
    checkpoint.save(rival.fit(data).network, tmp_path / "model.ckpt")
    test = data.split("test")
    scores = lit_pretrain.load(tmp_path / "model.ckpt").scores(test.inputs()).detach()
    features = rival.features(data)(test)
    if hasattr(estimator, "coef_"):  # Its scores get a scale of ours, which a study calibrates.
        scores *= float(
            np.ptp(estimator.decision_function(features))
            / np.ptp(scores[:, -len(estimator.coef_) :].numpy())
        )
    np.testing.assert_allclose(scores.softmax(1), estimator.predict_proba(features), atol=3e-3)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda own: type(own).__name__)
def test_a_stored_regressor_has_the_estimators_values(table, estimator):
    data, rival = table(lambda rows: 100.5 + rows.a * rows.b), Given(estimator)
    found = rival.fit(data).network((test := data.split("test")).inputs()).detach()[:, 0]
    np.testing.assert_allclose(found, estimator.predict(rival.features(data)(test)), rtol=1e-5)


@pytest.mark.parametrize("estimator", [svm.SVR(), linear_model.PoissonRegressor()])
def test_what_has_no_such_form_still_answers_but_has_no_network(table, estimator):
    data, rival = table(lambda rows: 100.5 + rows.a * rows.b), Given(estimator)
    fitted, test = rival.fit(data), data.split("test")
    expected = estimator.predict(rival.features(data)(test))
    assert fitted.network is None
    np.testing.assert_allclose(fitted.scores(test)[:, 0], expected, rtol=1e-5)


def test_without_validation_data_the_training_folds_choose(table):
    data = table(lambda rows: np.where(rows.a > 4, "x", "y"))
    blind, sharp = linear_model.LogisticRegression(C=1e-9), linear_model.LogisticRegression()
    guesses = Given(blind, sharp).fit(data).scores(test := data.split("test")).argmax(1)
    assert not data.split("val") and (guesses == test.labels).all()


@pytest.mark.parametrize("rival", [ExtraTrees(), Given(linear_model.LogisticRegression())])
def test_exports_match_predict(table, rival, command):
    data = table(lambda rows: np.where(rows.a + rows.b > 7, "x", "y"), count=60)
    checkpoint.save(rival.fit(data).network, "model.ckpt")
    assert command("predict", "model.ckpt", "--data=data.csv", "--to=answers.csv").status == 0
    for file in ("model.onnx", "model.pt2", "model.safetensors"):
        assert (run := command("export", "model.ckpt", f"--to={file}")).status == 0, run.err
    inputs = data.dataset.pool.inputs()
    [by_onnx] = onnxruntime.InferenceSession("model.onnx").run(None, {"input": inputs.numpy()})
    for logits in (torch.tensor(by_onnx), torch.export.load("model.pt2").module()(inputs)):
        expected = pd.read_csv("answers.csv").iloc[:, 3:]
        np.testing.assert_allclose(logits.softmax(1), expected, atol=1e-5)
