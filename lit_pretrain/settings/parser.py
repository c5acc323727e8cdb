"""From config files and flags to settings and objects, with errors in plain words."""

import re
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import yaml
from jsonargparse import Namespace, get_loader, set_loader, set_parsing_settings
from pytorch_lightning import LightningDataModule, Trainer, seed_everything
from pytorch_lightning.cli import LightningArgumentParser

from lit_pretrain import (
    callbacks,  # noqa: F401
    configs,
    datamodules,
    modules,
    rivals,  # noqa: F401
)
from lit_pretrain.callbacks.resume_point import SECONDS_BETWEEN_SAVES
from lit_pretrain.errors import ConfigError
from lit_pretrain.runs import checkpoint, folder, yaml_limits
from lit_pretrain.runs.identity import import_own, objects
from lit_pretrain.settings import data_flags, trust
from lit_pretrain.settings.plain_errors import plain_errors

# The imports above let a config name our classes without their module.

# It is written as a plain mapping of its settings, though it is one transform among others.
set_parsing_settings(subclasses_disabled=[modules.Augmentation])

Config = dict[str, Any]
T = TypeVar("T")

COMMAND_ONLY = (
    "out", "imports", "ckpt_path", "workers", "dask", "reuse", "save_seconds", "plan_only",
    "wandb", "tensorboard", "shared", "effort", "backbone", "backbone_weights", "flips", "turns",
    "crop",
)  # fmt: skip
CONFIG_FLAGS = "-c", "--config"
TRAINER_DEFAULTS = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}

LIMITED_YAML = "lit-pretrain"


def _load_within_limits(text: str) -> Any:
    yaml_limits.check(text, f"the setting {text[:40]!r}...")
    return get_loader("yaml")(text)


# Flags' values and sub-configs reach the parser's loader without passing through `read`.
set_loader(LIMITED_YAML, _load_within_limits, (yaml.YAMLError,))


class Parser(LightningArgumentParser):
    """LightningCLI's parser, with the options that all our commands share."""

    _reads_a_strangers_config = False
    _admitted: tuple[str, ...] = ()

    @classmethod
    def for_command(cls, command: str, description: str) -> Self:
        parser = cls(
            prog=f"lit-pretrain {command}",
            description=f"{description} {data_flags.HELP}",
            exit_on_error=False,
            parser_mode=LIMITED_YAML,
        )
        parser.add_argument(*CONFIG_FLAGS, action="config", help="A file, or a shipped config.")
        parser.add_argument("--out", type=Path | None, help="By default, a new folder under runs/.")
        parser.add_argument("--seed_everything", type=int, default=0, help="Seeds all of training.")
        parser.add_argument(
            "--save_seconds", type=float, default=SECONDS_BETWEEN_SAVES,
            help="How long may pass between the saves that a stopped run goes on from.",
        )  # fmt: skip
        parser.add_argument(
            "--wandb", type=str | None, nargs="?", const="", metavar="PROJECT",
            help="Log to Weights & Biases.",
        )  # fmt: skip
        parser.add_argument(
            "--tensorboard",
            type=bool,
            nargs="?",
            const=True,
            default=False,
            help="Log to TensorBoard.",
        )
        parser.add_argument(
            "--import", dest="imports", metavar="MODULE", action="append",
            help="Import a module of your own classes. May be given more than once.",
        )  # fmt: skip
        return parser

    def read(self, arguments: Sequence[str], first: Config | None = None) -> Namespace:
        """The settings of a command line, on top of those of a first config."""
        arguments = data_flags.expand(split_equals(arguments, ("--config", "--import")))
        arguments = _configs_first(list(map(as_meant, arguments)))
        for index, flag in enumerate(arguments[:-1]):
            if flag in CONFIG_FLAGS:
                path = configs.find(arguments[index + 1])
                in_a_run = trust.lies_in_a_run(path)
                self._reads_a_strangers_config |= in_a_run
                arguments[index + 1] = _config_text(path, in_a_run)
            elif flag == "--import":
                import_own(arguments[index + 1])
                self._admitted += (arguments[index + 1],)
        with self._parsing():
            return self.parse_args(["--config", as_yaml(first), *arguments] if first else arguments)

    def parse_object(self, obj: Any, namespace: Namespace | None = None, **options: Any) -> Any:
        """Without laying an object over itself, as jsonargparse does at every level of nesting."""
        return super().parse_object(obj, None if namespace == obj else namespace, **options)

    def saved(self, run: Path, given: Config | None = None) -> Config:
        """A run's config as `plain` gives it today, or nothing if it no longer parses.

        Args:
            run: Its folder.
            given: The user's own config, whose classes the run's may name too.
        """
        text = _config_text(run / folder.CONFIG, is_saved=True)
        named = [part["class_path"] for part in objects(given)]
        try:
            with plain_errors(), trust.known_classes_only(True, self._admitted, named):
                return self.plain(self.parse_args(["--config", text]))
        except ConfigError:
            return {}

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        trains = not self.prog.endswith(("validate", "test", "likelihood"))
        guard = (
            trust.known_classes_only(trains, self._admitted)
            if self._reads_a_strangers_config
            else nullcontext()
        )
        with plain_errors(), guard:
            yield

    def plain(self, settings: Namespace) -> Config:
        """Every setting that decides the result, defaults included, as plain data."""
        config: Config = yaml.safe_load(self.dump(settings, skip_unset=False, skip_validation=True))
        return {key: value for key, value in config.items() if key not in COMMAND_ONLY}

    def build(self, settings: Namespace | Config) -> Namespace:
        """The same settings, with an object in place of each `class_path`."""
        with self._parsing():
            parsed = settings if isinstance(settings, Namespace) else self.parse_object(settings)
            built: Namespace = self.instantiate(parsed)
            return built

    def data_as_in_fit(self, settings: Namespace, run: Path) -> LightningDataModule:
        """A run's data, with the splits that its seed gave in `fit`."""
        seed_everything(settings.seed_everything, verbose=False)
        data: LightningDataModule = self.build(Namespace(data=settings.data)).data
        if isinstance(data, datamodules.DataModule):
            data.split_as_format(checkpoint.format_of(run))
        data.prepare_data()
        data.setup("fit")  # In lightning-bolts' convention, only this makes the validation set.
        return data


def stage_parser(command: str = "fit", description: str = "") -> Parser:
    parser = Parser.for_command(command, description)
    parser.add_subclass_arguments(modules.StageModule, "model", required=command == "fit")
    _add_data(parser)
    _add_trainer(parser)
    parser.add_argument("--ckpt_path", type=Path | None, help="A checkpoint to continue or score.")
    parser.add_argument(
        "--test_at_end", type=bool, default=True, help="Whether a supervised fit tests its model."
    )
    return parser


def data_parser() -> Parser:
    """For `--data` and its settings alone."""
    _add_data(parser := Parser.for_command("validate", ""))
    return parser


def build_object(base: type[T], config: Config) -> T:
    """The subclass that a `class_path` and its `init_args` describe."""
    parser = Parser(exit_on_error=False)
    parser.add_argument("--object", type=base)
    with plain_errors():  # The constructors have their defaults, and filling those in is slow.
        parsed = parser.parse_object({"object": config}, defaults=False)
    built: T = parser.build(parsed).object
    return built


def build_trainer_settings(config: Config) -> dict[str, Any]:
    """The arguments of a `Trainer`, with an object in place of each `class_path`."""
    return dict(vars(_trainer_parser().build({"trainer": config}).trainer))


@cache
def _trainer_parser() -> Parser:
    _add_trainer(parser := Parser(exit_on_error=False))
    return parser


def _add_data(parser: Parser) -> None:
    parser.add_subclass_arguments(LightningDataModule, "data", required=True, fail_untyped=False)


def _add_trainer(parser: Parser) -> None:
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})


def config_of(name: str, /, **settings: Any) -> Config:
    return {"class_path": name, "init_args": settings}


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def option(arguments: Sequence[str], *flags: str) -> str:
    """What a flag is set to, if anything."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(*flags, dest="value", nargs="?")
    return parser.parse_known_args(arguments)[0].value or ""


def config_option(arguments: Sequence[str]) -> str:
    return option(arguments, *CONFIG_FLAGS)


def config_name(arguments: Sequence[str]) -> str:
    """A shipped config's name, or a file's without its folder and suffix."""
    name = config_option(arguments)
    return name if name in configs.shipped() else Path(name).stem


def as_meant(argument: str) -> str:
    """W&B's agent writes a swept value as Python does: `None` for null, and `64.0` for 64."""
    is_swept = re.match(
        r"--(model|trainer|networks|recipes|methods)\.|--data\.(batch_size|labels)=", argument
    )
    return (
        re.sub(r"=(-?\d+)\.0$", r"=\1", re.sub("=None$", "=null", argument))
        if is_swept
        else argument
    )


def split_equals(arguments: Sequence[str], flags: tuple[str, ...]) -> list[str]:
    prefixes = tuple(f"{flag}=" for flag in flags)
    return [p for a in arguments for p in (a.split("=", 1) if a.startswith(prefixes) else [a])]


def _configs_first(arguments: list[str]) -> list[str]:
    """Whatever comes later wins, so a config would silently undo the flags before it."""
    flags = {index for index, flag in enumerate(arguments[:-1]) if flag in CONFIG_FLAGS}
    places = sorted(range(len(arguments)), key=lambda index: not {index, index - 1} & flags)
    return [arguments[index] for index in places]


def _config_text(path: Path, is_saved: bool) -> str:
    """The file's settings as YAML text, which `--config` takes in place of a path."""
    try:
        yaml_limits.check(text := path.read_bytes(), path)
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, OSError) as error:
        raise ConfigError(f"Can't read {path} as YAML: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{path} holds no settings. It should have lines of `key: value`.")
    _refuse_repeats(root, path)
    # No saved config has these, and a stranger's could aim a run at any folder or cluster.
    if is_saved and (
        keys := {str(key).split(".")[0] for key in yaml.safe_load(yaml.serialize(root))}
        & {*COMMAND_ONLY, "config"}
    ):
        raise ConfigError(f"{path} sets {min(keys)}, which a run's config may not. Use a flag.")
    return str(yaml.serialize(root))


def _refuse_repeats(node: yaml.Node, path: Path) -> None:
    """YAML would silently keep the last, and a layer or a method would vanish."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_repeats(item, path)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise ConfigError(
                    f"{path}, line {key.start_mark.line + 1}: {key.value} is set twice."
                )
            seen.add(str(key.value))
            _refuse_repeats(value, path)
