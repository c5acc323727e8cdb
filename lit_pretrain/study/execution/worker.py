"""Runs one job."""

import json
import signal
import time
from functools import lru_cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from lit_pretrain import training
from lit_pretrain.callbacks import ResumePoint, Rollback
from lit_pretrain.datamodules import DataModule
from lit_pretrain.datamodules.base import Replicas
from lit_pretrain.errors import DataError, LitPretrainError, RunError, Stopped
from lit_pretrain.layers import Network
from lit_pretrain.modules import StageModule
from lit_pretrain.runs import checkpoint, identity
from lit_pretrain.runs.checkpoint import from_checkpoint, to_checkpoint
from lit_pretrain.runtime import workers
from lit_pretrain.settings.parser import data_parser
from lit_pretrain.study.execution import scoring
from lit_pretrain.study.execution.messages import STOP, JobRequest, Outcome
from lit_pretrain.study.planning.tasks import DataBank, Task


def run(request: JobRequest) -> list[Outcome]:
    outcomes = [Outcome(replica.key) for replica in request.replicas]
    with workers.isolated():
        try:
            if request.configs[0].is_rival:
                _run_rival(request, outcomes[0])
            else:
                _run_chains(request, outcomes)
        except Stopped as stop:
            return [Outcome(outcome.key, stopped_by=stop.args[0]) for outcome in outcomes]
        except Exception as error:  # One job's fault must not stop the study.
            ours = isinstance(error, LitPretrainError)
            for outcome in outcomes:
                outcome.failure = outcome.failure or (str(error) if ours else repr(error))
    return outcomes


def _run_chains(request: JobRequest, outcomes: list[Outcome]) -> None:
    bank = _bank(json.dumps(request.data), request.fingerprint)
    request.configs[0].build()  # Imports a user's classes, which the weights name.
    if request.code_here() != request.code:
        raise RunError("A worker has other code than the study. Give every machine the same.")
    networks = [replica.start and from_checkpoint(replica.start) for replica in request.replicas]
    started = time.process_time()  # Unlike the clock, it leaves out other processes' turns.
    for position, stage_config in enumerate(request.configs):
        alive = [index for index, outcome in enumerate(outcomes) if outcome.failure is None]
        settings = {"batch_size": stage_config.batch_size, "shuffle": stage_config.shuffle}
        data = [
            bank.get(replica.task, replica.draws[position]).variant(**settings)
            for replica in (request.replicas[index] for index in alive)
        ]
        module, trainer = stage_config.build()
        final = position + 1 == len(request.configs)
        wants_best = (
            (request.scored or "best" in request.keep)
            if final
            else not request.from_last[position + 1]
        )
        if not wants_best:
            trainer["callbacks"] = list(filter(_changes_last_weights, trainer["callbacks"]))
        if parents := [network for index in alive if (network := networks[index])]:
            module.start_from(*parents)
        try:
            _train(request, position, module, data, trainer)
        finally:
            for place, fault in module.failures.items():
                outcomes[alive[place]].failure = fault
        if final and request.refits:
            _refit(request, module, trainer, parents, data[0], outcomes[0])
        elif final:
            _collect(request, module, trainer, data, [outcomes[index] for index in alive])
        elif not wants_best:
            _undo_rollback(trainer)
        for index, member in zip(alive, module.members, strict=True):
            networks[index] = member
    for outcome in outcomes:
        outcome.record["seconds"] = (time.process_time() - started) / len(outcomes)


def _run_rival(request: JobRequest, outcome: Outcome) -> None:
    [replica], started = request.replicas, time.process_time()
    data = _bank(json.dumps(request.data), request.fingerprint).get(replica.task, replica.draws[0])
    with threadpool_limits(1):
        fitted, tried = request.configs[0].rival().fit(data), {}
        if request.refits:
            tried = scoring.validation(fitted.scores, data)
            fitted = request.configs[0].rival().fit(data.variant(labels="all"))
        outcome.record = _record(request, fitted.scores, data, fitted.network) | tried
    if fitted.network is not None and "best" in request.keep:
        outcome.weights["best"] = to_checkpoint(fitted.network)
    outcome.record["seconds"] = time.process_time() - started


def _record(
    request: JobRequest, scores_of: scoring.Scorer, data: DataModule, network: Network | None
) -> dict[str, Any]:
    """A study of transitions has thousands of models, and needs only their errors."""
    return scoring.record(scores_of, data, network, request.replicas[0].task == Task())


def _train(
    request: JobRequest,
    place: object,
    module: StageModule,
    data: list[DataModule],
    trainer: dict[str, Any],
) -> None:
    torch.manual_seed(data[0].seed_for(module.training_split))  # For a user's own classes.
    gpu, resume = workers.own_gpu(request.accelerator), None
    device = {"accelerator": "cpu"} if gpu is None else {"accelerator": "cuda", "devices": [gpu]}
    settings = trainer | training.alone() | device
    if request.unfinished is not None:
        name = identity.hash_of([place, [replica.key for replica in request.replicas]])
        path, stop = request.unfinished / f"{name}.ckpt", request.unfinished / STOP
        if stop.exists():
            raise Stopped(signal.SIGTERM)
        saver = ResumePoint(path, request.save_seconds, after_layers=False, stop_file=stop)
        settings |= {"callbacks": [*trainer["callbacks"], saver], "enable_checkpointing": True}
        resume = path if path.exists() and checkpoint.read(path) else None
    training.train(module, data[0] if len(data) == 1 else Replicas(data), settings, resume)


def _refit(
    request: JobRequest,
    tried: StageModule,
    trainer: dict[str, Any],
    parents: list[Network],
    data: DataModule,
    outcome: Outcome,
) -> None:
    """Train again on all labels, for as long as the trial took to validate best."""
    gpu = workers.own_gpu(request.accelerator)
    rollbacks = [c for c in trainer["callbacks"] if isinstance(c, Rollback) and c.restore]
    steps = rollbacks[0].records[0].step if rollbacks else tried.global_step
    share = steps / tried.trainer.estimated_stepping_batches
    module, settings = request.configs[-1].refitted(share).build()
    if parents:
        module.start_from(*parents)
    _train(request, "refit", module, [data.variant(labels="all")], settings)
    _collect(request, module, settings, [data], [outcome])
    validated = scoring.validation(scoring.scorer(tried, tried.network, gpu), data)
    outcome.record |= validated | {"share": share}


def _collect(
    request: JobRequest,
    module: StageModule,
    trainer: dict[str, Any],
    data: list[DataModule],
    outcomes: list[Outcome],
) -> None:
    gpu = workers.own_gpu(request.accelerator)
    for member, its_data, outcome in zip(module.members, data, outcomes, strict=True):
        if request.scored and outcome.failure is None:
            outcome.record = _record(request, scoring.scorer(module, member, gpu), its_data, member)
        if choices := getattr(module, "choices", None):
            outcome.record["choices"] = choices
        if "best" in request.keep:
            outcome.weights["best"] = to_checkpoint(member)
    if "last" in request.keep:
        _undo_rollback(trainer)
        for member, outcome in zip(module.members, outcomes, strict=True):
            outcome.weights["last"] = to_checkpoint(member)


def _changes_last_weights(callback: object) -> bool:
    """Without patience, a rollback only picks among weights. Unwanted, its checks are waste."""
    return type(callback) is not Rollback or callback.patience is not None


def _undo_rollback(trainer: dict[str, Any]) -> None:
    for callback in trainer["callbacks"]:
        if isinstance(callback, Rollback):
            callback.undo()


@lru_cache(maxsize=1)
def _bank(data: str, fingerprint: str) -> DataBank:
    whole = data_parser().build({"data": json.loads(data)}).data
    if whole.fingerprint != fingerprint:
        raise DataError(
            f"{type(whole).__name__} gave other data when it was read again. Its load must give "
            "the same every time: seed any shuffling, and give every machine the same files."
        )
    return DataBank(whole)
