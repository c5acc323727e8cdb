"""The shipped configs. Each file's first line says what it does."""

from pathlib import Path

from lit_pretrain.errors import ConfigError

FOLDER = Path(__file__).parent


def shipped() -> dict[str, Path]:
    """By name, such as `mnist/rbm`."""
    paths = sorted(FOLDER.rglob("*.yaml"))
    return {path.relative_to(FOLDER).with_suffix("").as_posix(): path for path in paths}


def summary(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find(name: str) -> Path:
    """The file of that name, or else the shipped config."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if (path / "config.yaml").is_file():
        raise ConfigError(f"{name} is a folder. Give its config: --config {path / 'config.yaml'}")
    if found := shipped().get(name.removesuffix(".yaml")):
        return found
    raise ConfigError(
        f"{name} is neither a file nor a shipped config. Those are: {', '.join(shipped())}."
    )
