from lit_pretrain.cli import run_flags
from lit_pretrain.runs.prediction import predict
from lit_pretrain.wording import counted


def run(command: str, arguments: list[str]) -> None:
    parser = run_flags.parser_for(command, "A .csv file for answers, or a .npy file for features.")
    parser.add_argument(
        "--data", type=run_flags.path, required=True, help="Images, an array or a table."
    )
    parser.add_argument("--id", help="The column that names each row. By default, training's.")
    run_flags.add_reading_flags(parser)
    run_flags.add_unsure_flag(parser)
    options = parser.parse_args(arguments)
    with run_flags.writing(command, options):
        model, reading = run_flags.model(options), run_flags.reading(options)
        count = predict(model, options.data, options.to, reading, options.unsure_below)
    print(f"Wrote {counted(count, 'row')} to {options.to}")
