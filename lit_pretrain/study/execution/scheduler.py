"""Runs a study's unfinished jobs through joblib, wave by wave."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from tqdm.auto import tqdm

from lit_pretrain.callbacks.progress import refresh_seconds
from lit_pretrain.callbacks.resume_point import SECONDS_BETWEEN_SAVES
from lit_pretrain.errors import ConfigError, RunError, Stopped
from lit_pretrain.runs.files import write_text
from lit_pretrain.runtime import workers
from lit_pretrain.runtime.signals import Listener
from lit_pretrain.study.execution import worker
from lit_pretrain.study.execution.messages import STOP, JobRequest, Outcome, Replica
from lit_pretrain.study.execution.store import Store
from lit_pretrain.study.planning.graph import Graph, Stage
from lit_pretrain.study.planning.jobs import Job, waves
from lit_pretrain.study.planning.stage_configs import NOMINAL_STEPS


class Scheduler:
    """Failures are kept by key, and not stored: the next start tries those stages again."""

    def __init__(
        self, graph: Graph, store: Store, save_seconds: float = SECONDS_BETWEEN_SAVES
    ) -> None:
        self.graph, self.store, self.design = graph, store, graph.design
        self.save_seconds = save_seconds
        self.failures: dict[str, str] = {}
        self._met: set[Stage] = set()
        self._listener = Listener(self._tell_workers)

    def run(self, ends: Iterable[Stage] | None = None, title: str = "Training") -> None:
        """Those stages and all that lead to them, or the whole graph."""
        ends = self.graph.stages.values() if ends is None else ends
        stages = {stage for end in ends for stage in end.lineage()} - self._met
        self._met |= stages
        planned = [list(filter(self._is_open, wave)) for wave in waves(self.graph, stages)]
        jobs = [job for wave in planned for job in wave]
        if not jobs:
            return
        chains = (chain for job in jobs for chain in job.chains)
        steps = {own[-1].key: max(sum(n.steps for n in own), NOMINAL_STEPS) for own in chains}
        (self.store.unfinished / STOP).unlink(missing_ok=True)
        with ExitStack() as stack:
            parallel = stack.enter_context(self._parallel(stack, max(map(len, planned))))
            bar = stack.enter_context(_progress_bar(title, sum(steps.values())))
            self._listener.start()
            stack.callback(self._listener.stop)
            for wave in filter(None, planned):
                for outcomes in parallel(map(joblib.delayed(worker.run), self._requests(wave))):
                    for outcome in outcomes:
                        self._keep(outcome)
                        bar.update(0 if outcome.stopped_by else steps[outcome.key])
        if self._listener.received:
            raise Stopped(self._listener.received)

    def tidy(self) -> None:
        if not self.failures:  # After a full disk, the next start goes on from what is there.
            shutil.rmtree(self.store.unfinished, ignore_errors=True)

    def _tell_workers(self) -> None:
        write_text(self.store.unfinished / STOP, "")

    def _is_open(self, job: Job) -> bool:
        keys = [chain[-1].key for chain in job.chains]
        return not all(self.store.is_done(key) or key in self.failures for key in keys)

    def _parallel(self, stack: ExitStack, most_jobs: int) -> joblib.Parallel:
        if self.design.dask is None:
            usable = workers.usable_workers(self.design.accelerator)
            count = min(self.design.workers or usable, most_jobs)
            stack.enter_context(_explained(TerminatedWorkerError))
            return joblib.Parallel(
                count,
                return_as="generator_unordered",
                batch_size=1,
                initializer=workers.prepare_worker,
                initargs=(os.getpid(),),
            )
        try:
            from dask.distributed import Client, KilledWorker
        except ImportError:
            raise ConfigError("--dask needs the dask extra: pip install '.[dask]'.") from None
        try:
            stack.enter_context(Client(self.design.dask))
        except (OSError, ValueError) as error:
            raise ConfigError(f"Can't reach Dask at {self.design.dask}: {error}") from None
        stack.enter_context(_explained(KilledWorker))
        # `Parallel` doesn't know this back end by name until `parallel_config` has registered it.
        stack.enter_context(joblib.parallel_config("dask"))
        return joblib.Parallel(-1, return_as="generator_unordered", batch_size=1)

    def _requests(self, wave: list[Job]) -> Iterator[JobRequest]:
        """Made as workers ask for them, so that few weights are in memory at once."""
        for job in wave:
            chains = [chain for chain in job.chains if not self._inherits_failure(chain)]
            if chains and not self._listener.received:
                yield JobRequest(
                    data=self.graph.config["data"],
                    fingerprint=self.design.data.fingerprint,
                    configs=[stage.config for stage in chains[0]],
                    from_last=[stage.from_last for stage in chains[0]],
                    replicas=[self._replica(chain) for chain in chains],
                    scored=chains[0][-1].scored,
                    refits=chains[0][-1].refits,
                    keep=set().union(*(chain[-1].weights_wanted for chain in chains)),
                    accelerator=self.design.accelerator,
                    # A cluster's machines need not share a disk.
                    unfinished=None if self.design.dask else self.store.unfinished.absolute(),
                    save_seconds=self.save_seconds,
                )

    def _inherits_failure(self, chain: list[Stage]) -> bool:
        parent = chain[0].parent
        if parent is not None and parent.key in self.failures:
            self.failures[chain[-1].key] = self.failures[parent.key]
        return chain[-1].key in self.failures

    def _replica(self, chain: list[Stage]) -> Replica:
        first = chain[0]
        start = self.store.weights(first.parent.key, first.parent_weights) if first.parent else None
        return Replica(chain[-1].key, first.task, [stage.draw for stage in chain], start)

    def _keep(self, outcome: Outcome) -> None:
        if outcome.stopped_by:
            self._listener.received = self._listener.received or outcome.stopped_by
            self._tell_workers()
        elif outcome.failure is None:
            self.store.put(outcome)
        else:
            stage_config = self.graph.stages[outcome.key].config
            doing = (
                "training on labels"
                if stage_config.supervised
                else f"pretraining ({stage_config.split})"
            )
            self.failures[outcome.key] = f"While {doing}: {outcome.failure}"


@contextmanager
def _explained(death: type[Exception]) -> Iterator[None]:
    try:
        yield
    except death:
        raise RunError(
            "A worker was killed, which most often means that memory ran out. Finished models are "
            "kept: the same command with the same --out goes on, and --workers can lower how many "
            "train at once."
        ) from None


def _progress_bar(title: str, steps: int) -> tqdm:
    layout = title + ": {percentage:3.0f}%|{bar}| {elapsed} so far, about {remaining} left"
    return tqdm(total=steps, bar_format=layout, smoothing=0, mininterval=refresh_seconds())
