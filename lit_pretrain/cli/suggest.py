import argparse
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from lit_pretrain.cli import run_flags
from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.errors import require
from lit_pretrain.inputs.list_columns import AT_RANDOM, PICKED
from lit_pretrain.runs import destination
from lit_pretrain.runs.files import write_text
from lit_pretrain.runs.identity import import_own
from lit_pretrain.runs.spreadsheet import write_csv
from lit_pretrain.study.suggestion import Request, Suggestions, suggestions
from lit_pretrain.study.suggestion.command import RANDOM_SHARE
from lit_pretrain.study.suggestion.contact_sheet import contact_sheet, has_pictures
from lit_pretrain.study.suggestion.next_round import apart, next_round, reading_of
from lit_pretrain.wording import counted


def run(command: str, arguments: list[str]) -> None:
    own, data_flags = apart(arguments)
    options = _parser().parse_args(own)
    to, study = options.to, options.study
    require(to.suffix.lower() == ".csv", f"--to must end in .csv, and {to} doesn't.")
    for module in options.imports:
        import_own(module)
    reading, lists = reading_of(data_flags)
    require(
        not any(to.exists() and to.samefile(own) for own in lists),
        f"{to} holds your labels. Choose another --to.",
    )
    settings = {name: vars(options)[name] for name in ("random", "seed", "backbone")}
    request = Request(options.data, options.count, study, lists=lists, reading=reading, **settings)
    with ExitStack() as outputs:

        def claim(path: Path) -> Path:
            guard = destination.writing(command, path, study, options.data, options.overwrite)
            outputs.enter_context(guard)
            return path

        claim(to)
        found = suggestions(request)
        if sheet := has_pictures(found) and claim(to.with_suffix(".html")):
            write_text(sheet, contact_sheet(found, to.name))
        write_csv(found.table, to)
    for note in found.notes:
        print(note, file=sys.stderr)
    print(_account(found, to))
    if sheet:
        print(f"To see them, open {sheet}")
    print("Fill in the column label, and then run:")
    print(f"  {shlex.join(next_round(found, data_flags, to))}")


def _account(found: Suggestions, to: Path) -> str:
    wrote = f"Wrote {counted(len(found.table), 'example')} to {to}."
    if not (drawn := int((found.table[PICKED] == AT_RANDOM).sum())):
        return wrote
    return f"{wrote} Of those, {drawn:,} were drawn at random, to measure the error on."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lit-pretrain suggest",
        description=SUMMARIES["suggest"],
        epilog="It also takes compare's flags for reading data, such as --label and --ignore.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("study", nargs="?", type=run_flags.path, help="Its folder, once there is one.")
    add("--data", type=run_flags.path, required=True, help="The examples to choose from.")
    add("--count", type=int, required=True, help="How many.")
    add(
        "--random", type=float, default=RANDOM_SHARE, help="The share drawn at random: %(default)s."
    )
    add("--seed", type=int, default=0, help="Another gives other examples.")
    add("--backbone", help="Without a study, the model in timm that compares images, or none.")
    run_flags.add_output_flags(parser, "suggest", "A .csv file. Images get a .html file beside it.")
    return parser
