from lit_pretrain.cli import run_flags
from lit_pretrain.runs.export import export


def run(command: str, arguments: list[str]) -> None:
    options = run_flags.parser_for(command, "Its suffix chooses the format.").parse_args(arguments)
    with run_flags.writing(command, options):
        export(run_flags.model(options), options.to)
    print(f"Wrote {options.to}")
