from lit_pretrain.cli import run_flags
from lit_pretrain.layers import Cautious
from lit_pretrain.runs.export import export


def run(command: str, arguments: list[str]) -> None:
    parser = run_flags.parser_for(command, "Its suffix chooses the format.")
    parser.add_argument(
        "--cautious", action="store_true",
        help="Add the outputs unsure and unfamiliar and, for a quantity, low and high.",
    )  # fmt: skip
    run_flags.add_unsure_flag(parser)
    options = parser.parse_args(arguments)
    with run_flags.writing(command, options):
        model = run_flags.model(options)
        is_cautious = options.cautious or options.unsure_below is not None
        export(Cautious(model, options.unsure_below) if is_cautious else model, options.to)
    print(f"Wrote {options.to}")
