"""`compare`, from settings to a study folder and a verdict."""

import textwrap
from dataclasses import fields
from functools import partial
from pathlib import Path

from jsonargparse import Namespace

from lit_pretrain.callbacks.resume_point import SECONDS_BETWEEN_SAVES
from lit_pretrain.datamodules import Files
from lit_pretrain.errors import ConfigError, DataError, TrainingError, require
from lit_pretrain.runs import checkpoint, earlier, folder, identity
from lit_pretrain.runs.files import write_bytes, write_text
from lit_pretrain.runs.spreadsheet import write_csv
from lit_pretrain.runtime.streams import tolerant_output
from lit_pretrain.runtime.tracking import Tracking, log_study
from lit_pretrain.settings.parser import Config, Parser, as_yaml
from lit_pretrain.study import conduct, finished
from lit_pretrain.study.analysis import answer, predictions, verdict
from lit_pretrain.study.analysis.basis import basis
from lit_pretrain.study.analysis.best_scores import best_scores
from lit_pretrain.study.analysis.calibration import calibration_of
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.analysis.forecast import forecast
from lit_pretrain.study.analysis.saved_losses import write_losses
from lit_pretrain.study.design.schema import Design
from lit_pretrain.study.execution.best import BEST, write_best
from lit_pretrain.study.execution.pretrained import Pretrained
from lit_pretrain.study.execution.reuse import reuse
from lit_pretrain.study.execution.scheduler import Scheduler
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.finished import REPORT
from lit_pretrain.study.planning.data_summary import DataSummary
from lit_pretrain.study.planning.dry_run import dry_run
from lit_pretrain.study.planning.graph import Graph, with_classes
from lit_pretrain.study.planning.printed_plan import PrintedPlan
from lit_pretrain.study.report import typeset, write_report

__all__ = ["REPORT", "compare", "plan", "run", "summary"]

EXAMPLES = "examples.png"


@tolerant_output()
def compare(parser: Parser, settings: Namespace, name: str) -> Path:
    """Runs the study, unless it is complete, and returns its folder."""
    tracking = Tracking(settings.wandb, settings.tensorboard)
    if earlier.made(settings.out):
        return _recall(parser, settings, tracking)
    graph = plan(parser, settings)
    hashes = _identify(graph.config, graph.data_hash())
    out = settings.out or folder.new_folder(name, hashes)
    with folder.claim(out, hashes, as_yaml(graph.config)):
        if folder.is_complete(out):
            finished.show(out)
            finished.restore_report(out, graph, write_report)
            if not settings.plan_only:
                finished.log(out, tracking, graph.config)
            return out
        if graph.data_summary:
            _print_plan(PrintedPlan(graph, Pretrained(graph).count()), graph.data_summary, out)
        if settings.plan_only:
            print(f"To run it: lit-pretrain compare --config {out / folder.CONFIG} --out {out}")
            return out
        print(
            f"Models to train: {len(graph.cells):,}. To go on after a stop, add --out {out}",
            flush=True,
        )
        with tracking.loggers(out, graph.config) as loggers:
            findings = run(graph, out, settings.save_seconds)
            said = summary(findings)
            log_study(loggers, findings.table, said, out / REPORT)
    print(f"\n{said}\n\nReport: {out / REPORT}")
    if (out / BEST).exists():
        print(f"Best model: {out / BEST}")
    if failed := findings.failures:
        raise TrainingError(
            f"{len(failed)} of {len(findings.results)} models failed: see {folder.RESULTS}. "
            f"The first was {failed[0].cell.method}: {failed[0].failure}"
        )
    return out


def _recall(parser: Parser, settings: Namespace, tracking: Tracking) -> Path:
    """A study that another version finished, on data that this one may even refuse."""
    out: Path = settings.out
    _, config = _settle(parser, settings)
    try:
        graph = plan(parser, settings, version=int(folder.stored_identity(out)["format"]))
        data = graph.data_hash()
    except (ConfigError, DataError):
        graph, data = None, ""
    note = earlier.confirm(out, _identify(config, data), lambda: parser.saved(out, config))
    finished.show(out, note)
    if not (out / REPORT).exists():
        finished.restore_report(out, graph and finished.as_it_was(graph, out), write_report)
    if not settings.plan_only:
        finished.log(out, tracking, config)
    return out


def _identify(config: Config, data: str) -> folder.Identity:
    code = identity.code_parts(with_classes(config))
    return {"config": identity.config_hash(config), "data": data, **code}


def _settle(parser: Parser, settings: Namespace) -> tuple[Namespace, Config]:
    """The objects and the config. No data is read yet."""
    built, config = parser.build(settings), parser.plain(settings)
    if isinstance(built.data, Files) and isinstance(built.folds, int):
        built.data.folds = config["data"]["init_args"]["folds"] = built.folds
    return built, config


def plan(
    parser: Parser, settings: Namespace, for_a_trial: bool = False, version: int = checkpoint.FORMAT
) -> Graph:
    """The study's graph, once every network has been built on its data.

    With an earlier format's `version`, the data is split as it was then.
    """
    built, config = _settle(parser, settings)
    built.data.split_as_format(version)
    if isinstance(built.data, Files):
        require(
            isinstance(built.folds, int) or not built.data.cross_validates,
            "Cross-validation takes one number of folds.",
        )
    design = Design(**{field.name: getattr(built, field.name) for field in fields(Design)})
    if isinstance(design.data, Files):
        validates = design.stops_by_validation or for_a_trial
        design.data.inner_validation = config["data"]["init_args"]["inner_validation"] = validates
    graph = Graph(design, config, settings.seed_everything)
    dry_run(graph)
    return graph


def run(graph: Graph, out: Path, save_seconds: float = SECONDS_BETWEEN_SAVES) -> Findings:
    store = Store(out)
    for other in graph.design.reuse or ():
        print(reuse(other, graph, store), flush=True)
    findings = conduct.train(Scheduler(graph, store, save_seconds))
    write_csv(findings.table, out / folder.RESULTS)
    errors = verdict.error_table(findings)
    for suffix, write in ((".md", typeset.markdown), (".tex", typeset.latex)):
        write_text(out / f"table{suffix}", write(errors, "Test error (%)"))
    if (refit := findings.refit) and (refit.failure or not refit.can_be_stored):
        raise TrainingError(
            f"The folds' errors are in {out / folder.RESULTS}, but refitting {refit.cell.method} "
            f"on all labels failed. {refit.failure or 'It has no form as tensors.'}"
        )
    write_report(findings, store, out / REPORT)
    single_task = graph.design.transitions is None
    if single_task:
        write_losses(findings, out)
        if best := findings.refit or findings.best_result():
            network = checkpoint.from_checkpoint(store.weights(best.stage.key, "best")).eval()
            calibration_of(findings).install(network)
            write_best(best.stage, network, best_scores(findings), graph, store)
            write_csv(predictions.table(findings), out / predictions.PREDICTIONS)
    if not findings.failures:
        write_text(out / folder.SUMMARY, summary(findings))
        if not single_task:  # No model is handed back, and thousands would take gigabytes.
            store.discard_weights(graph.stages)
    return findings


def summary(findings: Findings) -> str:
    table = verdict.error_table(findings)
    table = table.T if len(table.columns) > len(table) else table
    data = findings.data_summary
    opening = [
        *filter(None, [answer.answer(findings)]),
        *answer.caveats(findings),
        *(data.alerts if data else ()),
        *(sentence for _, sentence in verdict.headlines(findings)),
    ]
    ahead = forecast(findings)
    next_steps = filter(None, [ahead and ahead.in_words(), predictions.in_words(findings)])
    asides = data.asides if data else ()
    closing = [*next_steps, *asides, *verdict.remarks(findings), basis(findings)]
    errors = f"Test error (%)\n{table.to_string(line_width=120)}"
    wrapped = partial(textwrap.fill, width=100, break_on_hyphens=False)
    return "\n\n".join([*map(wrapped, opening), errors, *map(wrapped, closing)])


def _print_plan(plan: PrintedPlan, data_summary: DataSummary, out: Path) -> None:
    print(plan.text(data_summary))
    if data_summary.picture:
        write_bytes(out / EXAMPLES, data_summary.picture)
        print(f"Some examples, at the working size: {out / EXAMPLES}")
    print(f"Config, to copy and edit: {out / folder.CONFIG}")
