"""The flags of the commands that take a finished run."""

import argparse
from contextlib import AbstractContextManager
from pathlib import Path

from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.inputs import Options
from lit_pretrain.layers import Network
from lit_pretrain.layers.cautious import UNSURE_BELOW
from lit_pretrain.runs import destination, load
from lit_pretrain.runs.identity import import_own


def parser_for(command: str, to: str | None = None) -> argparse.ArgumentParser:
    """With `--to` and `--overwrite`, if `to` says what the command writes."""
    parser = argparse.ArgumentParser(prog=f"lit-pretrain {command}", description=SUMMARIES[command])
    parser.add_argument("run", type=path, help="A run folder, or a checkpoint.")
    add_output_flags(parser, command, to)
    return parser


def add_output_flags(parser: argparse.ArgumentParser, command: str, to: str | None) -> None:
    if to:
        parser.add_argument("--to", type=path, required=True, help=to)
        parser.add_argument(
            "--overwrite", action="store_true",
            help=f"Replace --to even if it isn't as an earlier {command} left it.",
        )  # fmt: skip
    parser.add_argument(
        "--import", dest="imports", metavar="MODULE", action="append", default=[],
        help="Import a module of your own classes. May be given more than once.",
    )  # fmt: skip


def add_unsure_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unsure-below", "--unsure_below", type=float, metavar="PROBABILITY",
        help=f"An answer that is less likely is unsure. By default {UNSURE_BELOW}.",
    )  # fmt: skip


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    """What belongs to each file, and so isn't settled by training."""
    parser.add_argument("--decimal", choices=[".", ","], help="A table's decimal mark.")
    parser.add_argument("--encoding", help="That of a CSV file which isn't UTF-8 or UTF-16.")
    parser.add_argument("--sheet", help="The one to read, of a workbook that has several.")
    parser.add_argument("--dates", choices=["day-first", "month-first"], help="As in 03/04/2024.")
    parser.add_argument(
        "--exclude", metavar="GLOB", action="append", default=[], help="Files or folders to skip."
    )
    parser.add_argument(
        "--channels", choices=["first", "last"], help="An array's, for a model of image files."
    )


def reading(options: argparse.Namespace) -> Options:
    names = {"id", "decimal", "encoding", "sheet", "dates", "exclude", "channels"} & vars(
        options
    ).keys()
    return Options(**{name: vars(options)[name] for name in names})


def writing(command: str, options: argparse.Namespace) -> AbstractContextManager[None]:
    data = getattr(options, "data", None)
    return destination.writing(command, options.to, options.run, data, options.overwrite)


def model(options: argparse.Namespace) -> Network:
    for module in options.imports:
        import_own(module)
    return load(options.run)


def path(given: str) -> Path:
    return Path(given).expanduser()
