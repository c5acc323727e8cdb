"""Gathers the parts of a report, and fills the template with them."""

import base64
from collections import defaultdict

from jinja2 import Environment, PackageLoader, StrictUndefined

from lit_pretrain.layers.cautious import UNSURE_BELOW
from lit_pretrain.study.analysis import answer, verdict
from lit_pretrain.study.analysis.basis import basis
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.forecast import forecast
from lit_pretrain.study.analysis.statistics import CONFIDENCE
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Cell
from lit_pretrain.study.planning.network_summary import networks_in_words
from lit_pretrain.study.report import (
    charts,
    classes,
    examples,
    tables,
    transfer,
    trust,
    trust_charts,
)
from lit_pretrain.wording import counted


def render(findings: Findings, store: Store) -> str:
    single_task = findings.design.transitions is None
    many_budgets = len(findings.budgets) > tables.MOST_BUDGETS_ACROSS
    data_summary = findings.data_summary
    ahead = forecast(findings)
    template = _environment().get_template("report.html")
    return template.render(
        findings=findings,
        design=findings.design,
        data_name=data_summary.data.paths["data"].name
        if data_summary
        else type(findings.design.data).__name__,
        data_summary=data_summary,
        answer=answer.answer(findings),
        caveats=answer.caveats(findings),
        remarks=verdict.remarks(findings),
        confusion=classes.confusion(findings) if single_task else None,
        confidence=f"{CONFIDENCE:.0%}",
        headlines=verdict.headlines(findings),
        basis=basis(findings),
        verdicts=[
            tables.verdict_table(findings, own) for own in findings.questions if many_budgets
        ],
        error_chart=charts.error_chart(findings),
        errors=tables.error_tables(findings),
        effects=tables.effect_tables(findings),
        filters=examples.filters(findings, store) if single_task else None,
        mistakes=examples.mistakes(findings) if single_task else None,
        suspects=examples.suspects(findings),
        trust=trust.trust(findings) if single_task else None,
        spread=trust.spread(findings) if single_task else None,
        unsure_below=UNSURE_BELOW,
        forecast=ahead,
        learning_curve=ahead and trust_charts.learning_curve(ahead),
        contrasts=[] if single_task else transfer.contrasts(findings),
        generalisation=None if single_task else transfer.generalisation_table(findings),
        methods={arm.method: arm for arm in findings.arms},
        networks=networks_in_words(findings.graph),
        failures=_cells_by_failure(findings),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("lit_pretrain.study.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        count=counted, describe=tables.describe, data_uri=_data_uri, percent="{:.0%}".format
    )
    return environment


def _data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _cells_by_failure(findings: Findings) -> dict[str | None, list[Cell]]:
    """One stage's failure is also that of every run built on it."""
    cells = defaultdict(list)
    for result in findings.failures:
        cells[result.failure].append(result.cell)
    return cells
