from lit_pretrain.cli import run_flags
from lit_pretrain.generative.output import write_samples
from lit_pretrain.generative.sampling import STEPS
from lit_pretrain.wording import counted


def run(command: str, arguments: list[str]) -> None:
    parser = run_flags.parser_for(
        command, "A .png file for a picture, or a .npy file for the values."
    )
    parser.add_argument("--count", type=int, default=100, help="By default %(default)s.")
    parser.add_argument("--steps", type=int, default=STEPS, help="Of each chain: %(default)s.")
    parser.add_argument("--layer", help="The one to sample in. By default, the top one.")
    parser.add_argument("--seed", type=int, default=0, help="Another gives other examples.")
    options = parser.parse_args(arguments)
    settings = {name: vars(options)[name] for name in ("count", "steps", "layer", "seed")}
    with run_flags.writing(command, options):
        remarks = write_samples(run_flags.model(options), options.to, progress=True, **settings)
    print(f"Wrote {counted(options.count, 'sample')} to {options.to}.{remarks}")
