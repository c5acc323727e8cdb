"""The `lit-pretrain` command. Each subcommand is a module, imported only when it is run."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.errors import LitPretrainError, Stopped
from lit_pretrain.runtime.memory import collect_less_often, keep_freed_memory
from lit_pretrain.runtime.streams import tolerant_output

__all__ = ["SUMMARIES", "main"]

SIGPIPE_STATUS, SIGTERM_STATUS = 141, 143
# These take a run folder, and need no class of the user's unless it is named with --import.
ON_A_RUN = ("predict", "suggest", "export", "sample", "likelihood")


@tolerant_output()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="lit-pretrain", description="Layer-wise pretraining.")
    subcommands = parser.add_subparsers(dest="command", required=True)
    for name, summary in SUMMARIES.items():
        subcommands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1]).command
    # A user's own classes are found in the current folder, unless that is somebody's run.
    in_a_run = any(Path(name).exists() for name in ("run.json", "model.ckpt", "last.ckpt"))
    imports = any(argument.startswith("--import") for argument in arguments)
    if imports or not (in_a_run or command in ON_A_RUN):
        sys.path.append(str(Path.cwd()))
    keep_freed_memory()
    collect_less_often()
    try:
        module = "score" if command in ("validate", "test") else command
        import_module(f"{__name__}.{module}").run(command, arguments[1:])
        sys.stdout.flush()  # A closed pipe must show here, where it is handled.
    except LitPretrainError as error:
        print(error, file=sys.stderr)
        sys.exit(error.status if isinstance(error, Stopped) else 1)
    except MemoryError:
        sys.exit("Memory ran out. Use fewer --workers, a smaller --image-size or less data.")
    except BrokenPipeError:  # As after `| head`. Python would flush stdout again at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(SIGPIPE_STATUS)
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command with the same --out goes on from saved work.")
    except SystemExit as stop:
        if type(stop).__name__ == "SIGTERMException":  # Lightning would report success.
            sys.exit(SIGTERM_STATUS)
        raise
