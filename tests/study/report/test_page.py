import base64
import html
import io
import math
import re

import numpy as np
import pytest
import torch
from PIL import Image

import lit_pretrain
from lit_pretrain import pictures
from lit_pretrain.datamodules import Examples, Sample
from lit_pretrain.datamodules.base import Dataset
from lit_pretrain.runs.checkpoint import from_checkpoint
from lit_pretrain.study import command
from lit_pretrain.study.analysis import verdict
from lit_pretrain.study.analysis.answer import answer
from lit_pretrain.study.analysis.basis import basis
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.results import Result
from lit_pretrain.study.analysis.statistics import Interval
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.report import charts, examples, transfer, write_report

ODD = "_<i>$\\frac$&猫"
METHODS = {
    "linear": {"network": "pixels", "stages": [{"probe": "softmax"}]},
    "strong": {"stages": [{"finetune": "other"}]},
    "scratch": {"stages": [{"finetune": "plain"}]},
    ODD: {"stages": [{"pretrain": "unlabelled"}, {"finetune": "plain"}]},
}
TRANSFER = {
    "labels": [10, 20, 40, 80, 160],
    "folds": 1,
    "topologies": ["small", "wide"],
    "transitions": {"pairs": [[[0, 1], [2, 3]]], "both_ways": True},
    "methods": {
        "linear": METHODS["linear"],
        "llr": {
            "stages": [{"pretrain": "source"}, {"reinitialise": ["h1"]}, {"finetune": "plain"}]
        },
        "scratch": METHODS["scratch"],
    },
}


@pytest.fixture(scope="module")
def trained(plan_study):
    graph, out = plan_study(methods=METHODS, labels=[100])
    return command.run(graph, out), Store(out), out


@pytest.fixture(scope="module")
def transfer_graph(plan_study):
    return plan_study(**TRANSFER)[0]


def invented(graph, outcome):
    """Each cell makes `outcome(cell)` mistakes in 100, or fails with that text."""

    def result(cell):
        stage, wrong = cell.candidates[cell.labels], outcome(cell)
        if isinstance(wrong, str):
            return Result(cell, stage, wrong)
        rows = np.arange(100)
        return Result(cell, stage, None, (wrong + 1) / 100, 0.2, 1.0, rows, rows < wrong)

    return Findings(graph, [result(cell) for cell in graph.cells])


def report(findings, folder):
    write_report(findings, Store(folder), folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


def sections(page):
    return dict(re.findall(r'<section id="(.+?)">(.*?)</section>', page, re.S))


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def pixels(png):
    return np.array(Image.open(io.BytesIO(png)).convert("RGB"))


def test_the_verdict_comes_first_and_the_page_stands_alone(trained):
    findings, _, out = trained
    page = (out / command.REPORT).read_text(encoding="utf-8")
    parts = sections(page)
    assert list(parts) == [
        "verdict",
        "trust",
        "errors",
        "effects",
        "filters",
        "classes",
        "mistakes",
        "methods",
    ]
    headlines = [sentence for _, sentence in verdict.headlines(findings)]
    said = [answer(findings), *headlines, *verdict.remarks(findings), basis(findings)]
    assert text(parts["verdict"]) == " ".join(said)
    assert not re.search(r"<script|<link|<i>|url\(|@import|https?:", page)
    sources = re.findall(r'src="(.*?)"', page)
    assert len(sources) == 6 + examples.MOST_SHOWN
    assert all(
        pixels(base64.b64decode(s.removeprefix("data:image/png;base64,"))).any() for s in sources
    )
    assert f"{ODD} against scratch" in text(parts["effects"])
    assert (
        f"{ODD} with unlabelled data · on small Pretrain on the unlabelled data "
        "Train all weights by recipe plain: 8 updates"
    ) in text(parts["methods"])


def test_filters_are_those_after_pretraining_and_at_each_budget(trained):
    findings, store, _ = trained
    first = {r.cell.method: r.stage for r in findings.results if r.cell.fold == 0}
    drawn = [
        pictures.png(
            pictures.filters(from_checkpoint(store.weights(stage.key, "best")).layers["h1"])
        )
        for stage in (first[ODD].parent, first[ODD], first["scratch"])
    ]
    assert len(set(drawn)) == 3
    found, budget = examples.filters(findings, store), f"{findings.budgets[0]:,} labels"
    assert found.columns == ["After pretraining", budget]
    assert found.pictures[ODD] == {"After pretraining": drawn[0], budget: drawn[1]}
    assert found.pictures["scratch"] == {budget: drawn[2]}


def test_mistakes_are_those_of_the_model_handed_back(trained):
    findings, _, out = trained
    test = Sample().split("test")
    with torch.no_grad():
        scores = lit_pretrain.load(out / "best")(test.inputs()).tolist()
    wrong = [
        (position, str(label), *(str(row.index(score)) for score in sorted(row, reverse=True)[:2]))
        for position, (row, label) in enumerate(zip(scores, test.labels.tolist(), strict=True))
        if row[label] < max(row)
    ]
    found = examples.mistakes(findings)
    assert (found.tested, found.wrong) == (1500, len(wrong))
    assert found.right_at_second_guess == sum(truth == second for _, truth, _, second in wrong)
    wrong.sort(key=lambda own: -torch.tensor(scores[own[0]]).softmax(0).max())
    assert [(m.name, m.label, m.guess, m.second_guess) for m in found.shown] == [
        (f"Example {test.rows[position]}", *words) for position, *words in wrong[:60]
    ]
    assert (
        pixels(found.shown[3].picture)[..., 0] == test.storage[test.rows[wrong[3][0]], 0].numpy()
    ).all()


def test_flat_data_with_one_fold_has_no_pictures_of_examples(plan_study, monkeypatch):
    digits = Sample().load()
    flat = [
        Examples(e.inputs().flatten(1), e.labels) for e in (digits.pool, digits.val, digits.test)
    ]
    monkeypatch.setattr(Sample, "load", lambda _: Dataset([f"<u>{n}" for n in range(10)], *flat))
    graph, out = plan_study(methods={ODD: METHODS[ODD]}, labels=[100], folds=1)
    command.run(graph, out)
    parts = sections((out / command.REPORT).read_text(encoding="utf-8"))
    assert list(parts) == ["verdict", "trust", "errors", "classes", "mistakes", "methods"]
    assert "<img" not in parts["mistakes"]
    assert "label <u>" in text(parts["mistakes"])
    assert "±" not in parts["errors"]


def test_only_the_linear_method(plan_study):
    graph, out = plan_study(methods={"linear": METHODS["linear"]}, labels=[20], folds=1)
    command.run(graph, out)
    parts = sections((out / command.REPORT).read_text(encoding="utf-8"))
    assert list(parts) == ["verdict", "trust", "errors", "classes", "mistakes", "methods"]
    assert "There is no verdict" in parts["verdict"]
    assert "<img" not in parts["errors"]


def test_every_failed_run_is_listed_with_its_message(trained, transfer_graph, tmp_path):
    for graph in (trained[0].graph, transfer_graph):
        page = report(invented(graph, lambda cell: f"<b>fold {cell.fold} broke"), tmp_path)
        parts = sections(page)
        assert f"{len(graph.cells)} runs failed" in text(parts["verdict"])
        assert parts["failures"].count("<li>") == len(graph.cells)
        assert "<b>fold 0 broke" in text(parts["failures"])
        assert not re.search(r"\bnan\b|<img", page)


def test_a_transfer_report_shows_the_papers_tables(transfer_graph, tmp_path):
    def outcome(cell):
        first = cell.task.source == ("0", "1")
        if (cell.method, cell.network, cell.labels, first) == ("llr", "wide", 20, True):
            return "diverged"
        if (cell.method, cell.labels, first) == ("scratch", 160, True):
            return 0
        return {"linear": 50, "scratch": 40, "llr": 10 if first else 50}[cell.method]

    parts = sections(report(invented(transfer_graph, outcome), tmp_path))
    assert "10 no clear difference +10.00" in text(parts["verdict"])
    assert "10 50.00 ± " in text(parts["errors"])
    assert "validation 31.00" in text(parts["errors"])
    contrast = text(parts["contrast-1"])
    assert contrast.startswith("llr against scratch")
    assert "Labels small wide 10 50% 50% 20 50% 0% 1 pair failed 40" in contrast
    assert "20 +25.0% (70.7%) -25.0% 1 pair failed" in contrast
    assert "160 -25.0% 1 at −∞ left out" in contrast
    assert "at 160 labels" in contrast
    assert "23 → 01 -25.0% -25.0% 01 → 23 −∞ −∞" in contrast
    assert "10 best 01 → 23 worst 23 → 01" in contrast
    assert "linear 0.0% 10 0 llr 47.4% 19 1 scratch 10.0% 20 0" in text(parts["generalisation"])
    assert "llr on wide, 20 labels, fold 0, 0 1 → 2 3" in text(parts["failures"])
    assert [parts[name].count("<img") for name in ("errors", "contrast-1")] == [2, 2]


def test_contrasts_are_the_configs_that_ran(transfer_graph, monkeypatch):
    asked = [("llr", "absent"), ("llr", "linear"), ("scratch", "linear")]
    monkeypatch.setattr(transfer_graph.design, "contrasts", asked)
    found = transfer.contrasts(invented(transfer_graph, lambda _: 10))
    assert [(contrast.method, contrast.control) for contrast in found] == asked[1:]


def test_a_chart_draws_finite_intervals_only():
    def ink(margin):
        points = [Interval(0.2, margin), Interval(0.2, margin)]
        png = charts.improvement_chart([10, 100], {"net": points}).panels["net"]
        return np.ptp((pixels(png) == (0, 0x72, 0xB2)).all(-1).nonzero()[0])

    assert ink(math.inf) < 20 < 200 < ink(0.1)
