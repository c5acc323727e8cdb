"""The `lit-pretrain` command. Each subcommand imports what it needs, since Lightning is slow to."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lit_pretrain import configs
from lit_pretrain.errors import ConfigError, LitPretrainError, Stopped
from lit_pretrain.identity import import_own
from lit_pretrain.memory import collect_less_often, keep_freed_memory
from lit_pretrain.streams import tolerant_output

if TYPE_CHECKING:
    from lit_pretrain.fitting import Run
    from lit_pretrain.inputs import Options
    from lit_pretrain.layers import Network

SUMMARIES = {
    "fit": "Pretrain, fine-tune or probe one model.",
    "validate": "Score a finished run on its validation data.",
    "test": "Score a finished run on its test data.",
    "compare": "Set pretraining against fair controls. With no options: the demo.",
    "trial": "Pretrain and fine-tune one method of a study, for a sweep.",
    "predict": "Write a finished run's answers, or its features, for new files.",
    "export": "Write a finished run's model as .onnx, .pt2 or .safetensors.",
    "sample": "Draw new examples from a pretrained run.",
    "likelihood": "Give the log-likelihood of data under a pretrained run's bottom layer.",
    "configs": "List the shipped configs, or print one to start from.",
}
SIGTERM_STATUS = 143


@tolerant_output()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="lit-pretrain", description="Layer-wise pretraining.")
    subcommands = parser.add_subparsers(dest="command", required=True)
    for name, summary in SUMMARIES.items():
        subcommands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    commands: dict[str, Callable[[list[str]], None]] = {
        "fit": _fit,
        "validate": partial(_score, "validate", "val"),
        "test": partial(_score, "test", "test"),
        "compare": _compare,
        "trial": _trial,
        "predict": _predict,
        "export": _export,
        "sample": _sample,
        "likelihood": _likelihood,
        "configs": _configs,
    }
    # A user's own classes are found in the current folder, unless that is somebody's run.
    in_a_run = any(Path(name).exists() for name in ("run.json", "model.ckpt", "last.ckpt"))
    imports = any(argument.startswith("--import") for argument in arguments)
    if imports or not (in_a_run or command in ("predict", "export", "sample", "likelihood")):
        sys.path.append(str(Path.cwd()))
    keep_freed_memory()
    collect_less_often()
    try:
        commands[command](arguments[1:])
    except LitPretrainError as error:
        print(error, file=sys.stderr)
        sys.exit(error.status if isinstance(error, Stopped) else 1)
    except MemoryError:
        sys.exit("Memory ran out. Use fewer --workers, a smaller --image-size or less data.")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command with the same --out goes on from saved work.")
    except SystemExit as stop:
        if type(stop).__name__ == "SIGTERMException":  # Lightning would report success.
            sys.exit(SIGTERM_STATUS)
        raise


def _fit(arguments: list[str]) -> None:
    from lit_pretrain.fitting import fit
    from lit_pretrain.parsing import config_name, stage_parser

    parser = stage_parser("fit", SUMMARIES["fit"])
    _print_run(fit(parser, parser.read(arguments), config_name(arguments) or "fit"))


def _print_run(run: "Run") -> None:
    if run.outcome == "helped":
        return
    _print_scores(run.metrics)
    print(
        {
            "finished": f"The run is in {run.folder}",
            "resumed": f"Resumed and finished. The run is in {run.folder}",
            "complete": f"The run in {run.folder} is already complete.",
            "tried": "A few batches ran without a fault. Nothing was saved.",
        }[run.outcome]
    )
    if run.note:
        print(run.note)


def _score(command: str, split: Literal["val", "test"], arguments: list[str]) -> None:
    from lit_pretrain.parsing import config_option, stage_parser
    from lit_pretrain.runs import load
    from lit_pretrain.training import evaluate

    parser = stage_parser(command, SUMMARIES[command])
    settings = parser.read(arguments)
    config = Path(config_option(arguments))
    beside_config = config.parent if (config.parent / "model.ckpt").is_file() else None
    run = settings.ckpt_path or settings.out or (config.is_file() and beside_config)
    if not run:
        raise ConfigError(f"Name a finished run: lit-pretrain {command} --config RUN/config.yaml")
    network, data = load(run), parser.data_as_in_fit(settings, Path(run))
    scores = evaluate(network, data, split, settings.trainer.accelerator)
    if not scores:
        raise ConfigError(f"{type(data).__name__} has no {split} examples.")
    _print_scores(scores)


def _compare(arguments: list[str]) -> None:
    from lit_pretrain.study import compare, read_study

    compare(*read_study(arguments, "compare", SUMMARIES["compare"]))


def _trial(arguments: list[str]) -> None:
    from lit_pretrain.study import read_study
    from lit_pretrain.study.trial import trial

    _print_run(trial(*read_study(arguments, "trial", SUMMARIES["trial"])))


def _predict(arguments: list[str]) -> None:
    parser = _run_parser("predict", "A .csv file for answers, or a .npy file for features.")
    parser.add_argument("--data", type=Path, required=True, help="Images, an array or a table.")
    parser.add_argument("--id", help="The column that names each row. By default, training's.")
    _add_reading_flags(parser)
    options = parser.parse_args(arguments)

    from lit_pretrain.prediction import predict

    data = options.data.expanduser()
    with _writing("predict", options, data):
        count = predict(_model(options), data, options.to, _reading(options))
    print(f"Wrote {count:,} row{'s' * (count != 1)} to {options.to}")


def _export(arguments: list[str]) -> None:
    options = _run_parser("export", "Its suffix chooses the format.").parse_args(arguments)

    from lit_pretrain.runs.export import export

    with _writing("export", options):
        export(_model(options), options.to)
    print(f"Wrote {options.to}")


def _sample(arguments: list[str]) -> None:
    from lit_pretrain.generation import write_samples
    from lit_pretrain.generative.sampling import STEPS

    parser = _run_parser("sample", "A .png file for a picture, or a .npy file for the values.")
    parser.add_argument("--count", type=int, default=100, help="By default %(default)s.")
    parser.add_argument("--steps", type=int, default=STEPS, help="Of each chain: %(default)s.")
    parser.add_argument("--layer", help="The one to sample in. By default, the top one.")
    parser.add_argument("--seed", type=int, default=0, help="Another gives other examples.")
    options = parser.parse_args(arguments)
    settings = {name: vars(options)[name] for name in ("count", "steps", "layer", "seed")}
    with _writing("sample", options):
        remarks = write_samples(_model(options), options.to, progress=True, **settings)
    print(f"Wrote {options.count:,} sample{'s' * (options.count != 1)} to {options.to}.{remarks}")


def _likelihood(arguments: list[str]) -> None:
    from lit_pretrain import generation
    from lit_pretrain.generative.likelihoods import CHAINS, TEMPERATURES, likelihood
    from lit_pretrain.prediction import read_inputs

    parser = _run_parser("likelihood")
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--split", choices=["test", "val"], default="test", help="Of the run's data.")
    data.add_argument("--data", type=Path, help="Other images, array or table. Nothing is saved.")
    _add_reading_flags(parser)
    parser.add_argument("--data.root", dest="root", help="Where MNIST or STL-10 is now.")
    parser.add_argument("--chains", type=int, default=CHAINS, help="By default %(default)s.")
    parser.add_argument(
        "--temperatures", type=int, default=TEMPERATURES, help="By default %(default)s."
    )
    parser.add_argument("--estimate", action="store_true", help="Use AIS even on a small layer.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the chains.")
    options = parser.parse_args(arguments)
    network, run = _model(options), options.run.expanduser()
    if options.data:
        reading = _reading(options)
        inputs, subject = read_inputs(network, options.data.expanduser(), reading), "examples"
    else:
        flags = [f"--import={module}" for module in options.imports]
        flags += [f"--data.root={options.root}"] if options.root else []
        inputs = generation.own_inputs(run, network, options.split, flags)
        subject = f"{options.split} examples"
    settings = options.chains, options.temperatures, options.estimate, options.seed
    found = likelihood(network, inputs, *settings, progress=True)
    print(generation.describe(found, network, subject))
    if not options.data:
        generation.record(found, run, options.split)


def _run_parser(command: str, destination: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"lit-pretrain {command}", description=SUMMARIES[command])
    parser.add_argument("run", type=Path, help="A run folder, or a checkpoint.")
    if destination:
        parser.add_argument("--to", type=_path, required=True, help=destination)
        parser.add_argument(
            "--overwrite", action="store_true",
            help=f"Replace --to even if it isn't as an earlier {command} left it.",
        )  # fmt: skip
    parser.add_argument(
        "--import", dest="imports", metavar="MODULE", action="append", default=[],
        help="Import a module of your own classes. May be given more than once.",
    )  # fmt: skip
    return parser


def _add_reading_flags(parser: argparse.ArgumentParser) -> None:
    """What belongs to each file, and so isn't settled by training."""
    parser.add_argument("--decimal", choices=[".", ","], help="A table's decimal mark.")
    parser.add_argument("--encoding", help="That of a CSV file which isn't UTF-8 or UTF-16.")
    parser.add_argument(
        "--exclude", metavar="GLOB", action="append", default=[], help="Files or folders to skip."
    )
    parser.add_argument(
        "--channels", choices=["first", "last"], help="An array's, for a model of image files."
    )


def _reading(options: argparse.Namespace) -> "Options":
    from lit_pretrain.inputs import Options

    names = {"id", "decimal", "encoding", "exclude", "channels"} & vars(options).keys()
    return Options(**{name: vars(options)[name] for name in names})


def _path(given: str) -> Path:
    return Path(given).expanduser()


def _writing(
    command: str, options: argparse.Namespace, data: Path | None = None
) -> AbstractContextManager[None]:
    from lit_pretrain.runs.destination import writing

    return writing(command, options.to, options.run.expanduser(), data, options.overwrite)


def _model(options: argparse.Namespace) -> "Network":
    from lit_pretrain.runs import load

    for module in options.imports:
        import_own(module)
    return load(options.run)


def _configs(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="lit-pretrain configs", description=SUMMARIES["configs"])
    parser.add_argument("name", nargs="?")
    if name := parser.parse_args(arguments).name:
        print(configs.find(name).read_text(encoding="utf-8"), end="")
        return
    for name, path in configs.shipped().items():
        print(f"{name:22}{configs.summary(path)}")


def _print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name}: {value:.7g}" + (f" ({value:.2%})" if name.endswith("_error") else ""))
