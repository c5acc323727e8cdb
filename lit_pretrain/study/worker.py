"""Runs one job."""

import copy
import json
import signal
import time
from functools import cache, lru_cache
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from lit_pretrain import identity, training
from lit_pretrain.callbacks import ResumePoint, Rollback
from lit_pretrain.datamodules import DataModule
from lit_pretrain.datamodules.base import Replicas
from lit_pretrain.errors import DataError, LitPretrainError, RunError, Stopped
from lit_pretrain.layers import Network
from lit_pretrain.modules import Stage
from lit_pretrain.parsing import Config, build_object, stage_parser
from lit_pretrain.rivals import Rival
from lit_pretrain.runs import checkpoint
from lit_pretrain.runs.checkpoint import from_checkpoint, to_checkpoint
from lit_pretrain.study import process, scoring
from lit_pretrain.study.orders import STOP, Order, Outcome
from lit_pretrain.study.procedures import Procedure
from lit_pretrain.study.tasks import DataBank

_parser = cache(stage_parser)


def run(order: Order) -> list[Outcome]:
    outcomes = [Outcome(replica.key) for replica in order.replicas]
    with process.isolated():
        try:
            if order.procedures[0].is_rival:
                _run_rival(order, outcomes[0])
            else:
                _run_chains(order, outcomes)
        except Stopped as stop:
            return [Outcome(outcome.key, stopped_by=stop.args[0]) for outcome in outcomes]
        except Exception as error:  # One job's fault must not stop the study.
            ours = isinstance(error, LitPretrainError)
            for outcome in outcomes:
                outcome.failure = outcome.failure or (str(error) if ours else repr(error))
    return outcomes


def build(procedure: Procedure, data: Config) -> tuple[Stage, dict[str, Any]]:
    """A new module, and its trainer's settings."""
    config = {"model": procedure.model, "trainer": procedure.trainer, "data": data}
    built = _built(json.dumps(config))
    return copy.deepcopy((built.model, vars(built.trainer)))


def _run_chains(order: Order, outcomes: list[Outcome]) -> None:
    bank = _bank(json.dumps(order.data), order.fingerprint)
    build(order.procedures[0], order.data)  # Imports a user's classes, which the weights name.
    if order.code_here() != order.code:
        raise RunError("A worker has other code than the study. Give every machine the same.")
    networks = [replica.start and from_checkpoint(replica.start) for replica in order.replicas]
    started = time.process_time()  # Unlike the clock, it leaves out other processes' turns.
    for position, procedure in enumerate(order.procedures):
        alive = [index for index, outcome in enumerate(outcomes) if outcome.failure is None]
        settings = {"batch_size": procedure.batch_size, "shuffle": procedure.shuffle}
        data = [
            bank.get(replica.task, replica.draws[position]).variant(**settings)
            for replica in (order.replicas[index] for index in alive)
        ]
        stage, trainer = build(procedure, order.data)
        final = position + 1 == len(order.procedures)
        wants_best = (
            (order.scored or "best" in order.keep) if final else not order.from_last[position + 1]
        )
        if not wants_best:
            trainer["callbacks"] = list(filter(_changes_last_weights, trainer["callbacks"]))
        if parents := [network for index in alive if (network := networks[index])]:
            stage.start_from(*parents)
        try:
            _train(order, position, stage, data, trainer)
        finally:
            for place, fault in stage.failures.items():
                outcomes[alive[place]].failure = fault
        if final and order.refits:
            _refit(order, stage, trainer, parents, data[0], outcomes[0])
        elif final:
            _collect(order, stage, trainer, data, [outcomes[index] for index in alive])
        elif not wants_best:
            _undo_rollback(trainer)
        for index, member in zip(alive, stage.members, strict=True):
            networks[index] = member
    for outcome in outcomes:
        outcome.record["seconds"] = (time.process_time() - started) / len(outcomes)


def _run_rival(order: Order, outcome: Outcome) -> None:
    [replica], started = order.replicas, time.process_time()
    data = _bank(json.dumps(order.data), order.fingerprint).get(replica.task, replica.draws[0])
    with threadpool_limits(1):
        outcome.record = scoring.record(
            build_object(Rival, order.procedures[0].model).fit(data), data
        )
    outcome.record["seconds"] = time.process_time() - started


def _train(
    order: Order, place: object, stage: Stage, data: list[DataModule], trainer: dict[str, Any]
) -> None:
    torch.manual_seed(data[0].seed_for(stage.training_split))  # For a user's own classes.
    gpu, resume = process.own_gpu(order.accelerator), None
    device = {"accelerator": "cpu"} if gpu is None else {"accelerator": "cuda", "devices": [gpu]}
    settings = trainer | training.alone() | device
    if order.unfinished is not None:
        name = identity.hash_of([place, [replica.key for replica in order.replicas]])
        path, stop = order.unfinished / f"{name}.ckpt", order.unfinished / STOP
        if stop.exists():
            raise Stopped(signal.SIGTERM)
        saver = ResumePoint(path, order.save_seconds, after_layers=False, stop_file=stop)
        settings |= {"callbacks": [*trainer["callbacks"], saver], "enable_checkpointing": True}
        resume = path if path.exists() and checkpoint.read(path) else None
    training.train(stage, data[0] if len(data) == 1 else Replicas(data), settings, resume)


def _refit(
    order: Order,
    tried: Stage,
    trainer: dict[str, Any],
    parents: list[Network],
    data: DataModule,
    outcome: Outcome,
) -> None:
    """Train again on all labels, for as long as the trial took to validate best."""
    gpu = process.own_gpu(order.accelerator)
    rollbacks = [c for c in trainer["callbacks"] if isinstance(c, Rollback) and c.restore]
    steps = rollbacks[0].records[0].step if rollbacks else tried.global_step
    share = steps / tried.trainer.estimated_stepping_batches
    stage, settings = build(order.procedures[-1].refitted(share), order.data)
    if parents:
        stage.start_from(*parents)
    _train(order, "refit", stage, [data.variant(labels="all")], settings)
    _collect(order, stage, settings, [data], [outcome])
    val_error = scoring.error(scoring.guesser(tried.network, gpu), data.split("val"), data)
    outcome.record |= {"val_error": val_error, "share": share}


def _collect(
    order: Order,
    stage: Stage,
    trainer: dict[str, Any],
    data: list[DataModule],
    outcomes: list[Outcome],
) -> None:
    gpu = process.own_gpu(order.accelerator)
    for member, its_data, outcome in zip(stage.members, data, outcomes, strict=True):
        if order.scored and outcome.failure is None:
            outcome.record = scoring.record(scoring.guesser(member, gpu), its_data)
        if "best" in order.keep:
            outcome.weights["best"] = to_checkpoint(member)
    if "last" in order.keep:
        _undo_rollback(trainer)
        for member, outcome in zip(stage.members, outcomes, strict=True):
            outcome.weights["last"] = to_checkpoint(member)


def _changes_last_weights(callback: object) -> bool:
    """Without patience, a rollback only picks among weights. Unwanted, its checks are waste."""
    return type(callback) is not Rollback or callback.patience is not None


def _undo_rollback(trainer: dict[str, Any]) -> None:
    for callback in trainer["callbacks"]:
        if isinstance(callback, Rollback):
            callback.undo()


@lru_cache(maxsize=256)
def _built(config: str) -> Any:
    return _parser().build(json.loads(config))


@lru_cache(maxsize=1)
def _bank(data: str, fingerprint: str) -> DataBank:
    whole = _parser("validate").build({"data": json.loads(data)}).data
    if whole.fingerprint != fingerprint:
        raise DataError(
            f"{type(whole).__name__} gave other data when it was read again. Its load must give "
            "the same every time: seed any shuffling, and give every machine the same files."
        )
    return DataBank(whole)
