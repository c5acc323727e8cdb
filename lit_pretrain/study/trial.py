"""`trial`: one method of a study, once, for a sweep. It never looks at the test data."""

from pathlib import Path

from filelock import FileLock
from jsonargparse import Namespace

from lit_pretrain.errors import require
from lit_pretrain.runs import earlier, folder
from lit_pretrain.runtime.tracking import Tracking
from lit_pretrain.settings.parser import Config, Parser, stage_parser
from lit_pretrain.study.command import plan
from lit_pretrain.study.execution.best import fit_config
from lit_pretrain.study.planning.graph import Stage
from lit_pretrain.training.fit import FitResult, fit

SHARED = Path("runs") / "shared"


def trial(parser: Parser, settings: Namespace, name: str) -> FitResult:
    """Every stage is a `fit`. All but the last are kept by their key, for other trials to use."""
    settings.folds = settings.folds if isinstance(settings.folds, int) else 1
    graph = plan(parser, settings, for_a_trial=True)
    cells = [cell for cell in graph.cells if cell.fold == 0]
    require(
        len(cells) == 1,
        f"A trial is one model, but this config has {len(cells)}. Choose one method, budget and "
        'network: --methods "[pretrained]" --labels "[1000]".',
    )
    *before, last = reversed(list(cells[0].candidates[cells[0].labels].lineage()))
    require(not last.config.is_rival, "A rival tunes itself, so can't be a trial.")
    require(
        graph.design.transitions is None and not any(stage.from_last for stage in last.lineage()),
        "A trial has one task and one increment. Use Subdomains as the data, and the train split.",
    )
    require(not last.refits, "A trial needs validation data, so its labels can't be all.")

    def run(stage: Stage, start: Path | None, **options: object) -> FitResult:
        config: Config = fit_config(stage, graph.config["data"], start)
        config["trainer"] = config["trainer"] | {"accelerator": graph.design.accelerator}
        config |= {"test_at_end": False, "save_seconds": settings.save_seconds, **options}
        stages = stage_parser()
        return fit(stages, stages.read([], config), f"{name}-trial")

    start, shared = None, (settings.shared or SHARED).absolute()
    shared.mkdir(parents=True, exist_ok=True)
    Tracking(settings.wandb, settings.tensorboard).log_in()
    homes = _earlier_stages(settings.out, len(before)) or [shared / stage.key for stage in before]
    for stage, home in zip(before, homes, strict=True):
        with FileLock(shared / f".{stage.key}.lock"):  # Another agent may be at the same stage.
            done = run(stage, start, out=str(home))
        print(f"{'Reusing' if done.outcome == 'complete' else 'Trained'} {done.folder}")
        start = done.folder
    out = settings.out and str(settings.out)
    return run(last, start, out=out, wandb=settings.wandb, tensorboard=settings.tensorboard)


def _earlier_stages(out: Path | None, count: int) -> list[Path]:
    """Those behind a trial that another version finished, which gave them other keys."""
    runs = [out] if out and earlier.made(out) else []
    while 0 < len(runs) <= count:
        match folder.stored_config(runs[0]):
            case {"model": {"init_args": {"pretrained": str(start)}}} if earlier.made(Path(start)):
                runs.insert(0, Path(start))
            case _:
                return []
    return runs[:-1]
