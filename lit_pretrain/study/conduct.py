"""The order of a study's work: downloads, the first folds, the rest, and the winner's refit."""

from collections import defaultdict
from collections.abc import Collection
from itertools import chain

from lit_pretrain.errors import ConfigError, RunError
from lit_pretrain.layers.backbones import hub
from lit_pretrain.runs.files import read_json, write_json
from lit_pretrain.study.analysis import results
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.pretrained import Pretrained
from lit_pretrain.study.execution.scheduler import Scheduler
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Cell, Graph, Stage

LEFT_OUT = "left-out.json"
# The shares of its labels on which the winner is trained again. Only a solved head gets both.
CURVE = (0.4, 0.2)


def train(scheduler: Scheduler) -> Findings:
    graph, store = scheduler.graph, scheduler.store
    pretrained = Pretrained(graph)
    pretrained.hand_to(store)
    untried, dropped = _download(graph), list[str]()
    if untried.keys() == set(graph.design.chosen_methods):
        raise ConfigError(f"No method can start. {next(iter(untried.values()))}")
    if first := graph.design.drop_after:
        cells = [cell for cell in _cells(graph, untried, ()) if cell.fold < first]
        scheduler.run(_ends(cells), "The first folds")
        dropped = _hopeless(
            Findings(graph, results.gather(graph, store, scheduler.failures, cells))
        )
    cells = _cells(graph, untried, dropped)
    scheduler.run(_ends(cells), "The other folds" if first else "Training")
    if untried or dropped:
        write_json(store.folder / LEFT_OUT, {"untried": untried, "dropped": dropped})
    else:
        (store.folder / LEFT_OUT).unlink(missing_ok=True)
    findings = Findings(graph, results.gather(graph, store, scheduler.failures, cells), untried)
    if refit := _refit(findings):
        curve = _curve(findings)
        pretrained.hand_to(store)
        scheduler.run(_ends([refit, *chain(*curve)]), "Refitting the best")
        _gather_the_rest(findings, refit, curve, store, scheduler.failures)
    pretrained.take_from(store)
    scheduler.tidy()
    return findings


def recall(graph: Graph, store: Store) -> Findings:
    """Of a finished study. Raises `RunError` if a stage is missing."""
    path = store.folder / LEFT_OUT
    left_out = read_json(path) if path.exists() else {"untried": {}, "dropped": []}
    cells = _cells(graph, left_out["untried"], left_out["dropped"])
    found = results.gather(graph, store, {}, cells)
    if graph.design.transitions is None and not all(result.scores for result in found):
        raise RunError("Stages before format 3 kept no scores.")
    findings = Findings(graph, found, left_out["untried"])
    if refit := _refit(findings):
        curve = [own for own in _curve(findings) if all(store.is_done(s.key) for s in _ends(own))]
        _gather_the_rest(findings, refit, curve, store, {})
    return findings


def _download(graph: Graph) -> dict[str, str]:
    """Once, for all workers. Returns why a method can't start, by its name."""
    users = defaultdict(list)
    for cell in graph.cells:
        for stage in cell.candidates[cell.labels].lineage():
            for model in stage.config.sources.downloads.values():
                users[model].append(cell.method)
    untried: dict[str, str] = {}
    silence = None
    for model, methods in users.items():
        try:
            if silence and not hub.cached_weights(model):
                raise silence
            hub.weights_file(model)
        except ConfigError as error:
            silence = error if isinstance(error, hub.SilentHub) else silence
            advice = "To try again, choose another --out."
            untried |= dict.fromkeys(methods, f"{error} {advice}")
            print(f"Going on without {', '.join(dict.fromkeys(methods))}. {error}", flush=True)
    return untried


def _cells(graph: Graph, untried: Collection[str], dropped: Collection[str]) -> list[Cell]:
    first = graph.design.drop_after or 0
    return [
        cell
        for cell in graph.cells
        if cell.method not in untried and (cell.method not in dropped or cell.fold < first)
    ]


def _ends(cells: list[Cell]) -> list[Stage]:
    return [stage for cell in cells for stage in cell.candidates.values()]


def _hopeless(findings: Findings) -> list[str]:
    """Only against methods with the same ingredients, so that every verdict keeps both sides."""
    design, alike = findings.design, defaultdict(list)
    for arm in findings.arms:
        if arm.can_be_stored:
            alike[arm.labels, arm.treated, arm.outside].append(arm)
    behind = [arm for arms in alike.values() for arm in findings.selection.hopeless(arms)]
    kept = {arm.method for arm in findings.arms if arm not in behind}
    kept |= {name for pair in design.contrasts or () for name in pair}
    kept |= {own.control.method for question in findings.questions for own in question.comparisons}
    return [name for name in dict.fromkeys(arm.method for arm in behind) if name not in kept]


def _refit(findings: Findings) -> Cell | None:
    best = findings.best_result()
    return findings.graph.add_refit(best.cell) if best and findings.selection.joins_folds else None


def _curve(findings: Findings) -> list[list[Cell]]:
    """Only for a winner that had all the labels of its folds."""
    arm, design = findings.best_arm, findings.design
    if arm is None or design.budgets[arm.labels] != "pool":
        return []
    stages = arm.results[0].stage.lineage()
    is_slow = any(stage.config.supervised and stage.steps > 1 for stage in stages)
    return [
        [findings.graph.add_thinned(result.cell, share) for result in arm.finished]
        for share in CURVE[: 1 if is_slow else None]
    ]


def _gather_the_rest(
    findings: Findings, refit: Cell, curve: list[list[Cell]], store: Store, failures: dict[str, str]
) -> None:
    """A point of the curve is left out if its few labels made a model fail."""
    [findings.refit] = results.gather(findings.graph, store, failures, [refit])
    points = (results.gather(findings.graph, store, failures, cells) for cells in curve)
    findings.curve = [own for own in points if not any(result.failure for result in own)]
