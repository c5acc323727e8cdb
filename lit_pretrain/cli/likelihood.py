from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from torch import Tensor

from lit_pretrain.cli import run_flags
from lit_pretrain.errors import RunError, require
from lit_pretrain.generative import output
from lit_pretrain.generative.likelihoods import CHAINS, TEMPERATURES, likelihood
from lit_pretrain.layers import Network
from lit_pretrain.runs import folder
from lit_pretrain.runs.prediction import read_inputs


def run(command: str, arguments: list[str]) -> None:
    parser = run_flags.parser_for(command)
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--split", choices=["test", "val"], default="test", help="Of the run's data.")
    data.add_argument(
        "--data", type=run_flags.path, help="Other images, array or table. Nothing is saved."
    )
    run_flags.add_reading_flags(parser)
    parser.add_argument("--data.root", dest="root", help="Where MNIST or STL-10 is now.")
    parser.add_argument("--chains", type=int, default=CHAINS, help="By default %(default)s.")
    parser.add_argument(
        "--temperatures", type=int, default=TEMPERATURES, help="By default %(default)s."
    )
    parser.add_argument("--estimate", action="store_true", help="Use AIS even on a small layer.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the chains.")
    options = parser.parse_args(arguments)
    network = run_flags.model(options)
    if options.data:
        inputs, subject = read_inputs(network, options.data, run_flags.reading(options)), "examples"
    else:
        flags = [f"--import={module}" for module in options.imports]
        flags += [f"--data.root={options.root}"] if options.root else []
        inputs = _own_inputs(options.run, network, options.split, flags)
        subject = f"{options.split} examples"
    settings = options.chains, options.temperatures, options.estimate, options.seed
    found = likelihood(network, inputs, *settings, progress=True)
    print(output.describe(found, network, subject))
    if not options.data:
        output.record(found, options.run, options.split)


def _own_inputs(
    run: Path, network: Network, split: Literal["val", "test"], flags: Sequence[str]
) -> Iterator[Tensor]:
    """A split of the data that the run's config names."""
    # These bring Lightning, which nothing else here needs.
    from jsonargparse import Namespace

    from lit_pretrain.datamodules.adapters import adapter_of
    from lit_pretrain.settings.parser import stage_parser
    from lit_pretrain.training.fit import data_hash

    if not (run / folder.CONFIG).is_file():
        raise RunError(f"{run} is no run folder with a {folder.CONFIG}. Give --data PATH.")
    parser = stage_parser("likelihood")
    settings = parser.read([f"--config={run / folder.CONFIG}", *flags])
    adapter = adapter_of(data := parser.data_as_in_fit(settings, run))
    module = parser.build(Namespace(model=settings.model)).model
    if data_hash(module, data) != folder.stored_identity(run).get("data"):
        raise RunError(f"The data of {run} has changed since training. Give --data PATH.")
    adapter.conform_to(network)
    data.setup("validate" if split == "val" else "test")
    require(adapter.has(split), f"The run's data has no {split} examples. Give --data PATH.")
    yield from adapter.inputs(split)
