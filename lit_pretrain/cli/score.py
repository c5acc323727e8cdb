"""`validate` and `test`."""

from pathlib import Path
from typing import Literal

from jsonargparse import Namespace

from lit_pretrain.cli.printing import print_scores
from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.datamodules import Files
from lit_pretrain.errors import ConfigError, RunError, require
from lit_pretrain.runs import checkpoint, earlier, folder
from lit_pretrain.settings.parser import config_option, stage_parser
from lit_pretrain.training import evaluate
from lit_pretrain.training.fit import data_hash, print_notes


def run(command: str, arguments: list[str]) -> None:
    split: Literal["val", "test"] = "test" if command == "test" else "val"
    parser = stage_parser(command, SUMMARIES[command])
    settings, config = parser.read(arguments), Path(config_option(arguments))
    beside_config = config.parent if (config.parent / checkpoint.MODEL).is_file() else None
    scored = settings.ckpt_path or settings.out or (config.is_file() and beside_config)
    if not scored:
        raise ConfigError(f"Name a finished run: lit-pretrain {command} --config RUN/config.yaml")
    network, data = checkpoint.load(scored), parser.data_as_in_fit(settings, Path(scored))
    module = settings.get("model") and parser.build(Namespace(model=settings.model)).model
    if module and isinstance(data, Files) and (split == "val" or data.cross_validates):
        _check_split_stands(checkpoint.find_model(Path(scored)).parent, data_hash(module, data))
    own = getattr(module, "metrics", None)
    scores = evaluate(network, data, split, settings.trainer.accelerator, metrics=own)
    require(
        scores,
        f"{type(data).__name__} has no {split} examples, or the model has neither a head nor an "
        "RBM to score.",
    )
    print_notes(data)
    print_scores(scores)


def _check_split_stands(run: Path, data: str) -> None:
    """The split is drawn from the file's rows, so after any change it holds training examples."""
    stored = folder.stored_identity(run) if (run / folder.IDENTITY).exists() else {}
    if stored.get("data", data) == data:
        return
    fault = (
        f"The data isn't as it was when {run} was trained, so a split may hold what it trained on."
    )
    if not earlier.made(run):
        raise RunError(f"{fault} To score other examples, give them as --test.")
    print(f"Beware: {fault} Or this version reads it differently.")
