"""Parts of a network, which describe themselves as plain data and are rebuilt from it."""

import inspect
from collections.abc import Iterator
from typing import Any, Self, TypeVar

from torch import nn

from lit_pretrain.errors import RunError

Shape = tuple[int, ...]
Description = dict[str, Any]
P = TypeVar("P")


def declares(part: object, ability: str) -> bool:
    """Whether its own class says so. A subclass may add anything, and so must say it again."""
    return ability in vars(type(part)) and bool(getattr(part, ability))


class Part(nn.Module):
    """Remembers its constructor's arguments, which must be plain data or other parts."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        part = super().__new__(cls)
        part.__dict__["_arguments"] = (args, kwargs)
        return part

    def describe(self) -> Description:
        args, kwargs = self._arguments
        signature = inspect.signature(type(self).__init__)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        settings = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                settings.update(value)
            elif kind is not inspect.Parameter.VAR_POSITIONAL:
                settings[name] = value
        return {
            "class_path": _class_path(type(self)),
            "init_args": {name: _plain(value) for name, value in settings.items()},
        }

    @classmethod
    def rebuild(cls, description: Description) -> Self:
        """The inverse of `describe`. It imports nothing, since a description is untrusted."""
        kind = cls.named(description["class_path"])
        settings = {
            name: Part.rebuild(value)
            if isinstance(value, dict) and "class_path" in value
            else value
            for name, value in description.get("init_args", {}).items()
        }
        return kind(**settings)

    @classmethod
    def named(cls, path: object) -> type[Self]:
        """The subclass that a description's `class_path` stands for."""
        known = {_class_path(subclass): subclass for subclass in subclasses(cls)}
        if not isinstance(path, str) or path not in known:
            raise RunError(
                f"The model uses {path}, which is not an imported subclass of {cls.__name__}. "
                "If it is your own class, import its module first: --import MODULE."
            )
        return known[path]

    def fresh(self) -> Self:
        """A new part with the same settings, and nothing learned."""
        return self.rebuild(self.describe())


def format_shape(shape: Shape) -> str:
    return "×".join(map(str, shape))


def _plain(value: Any) -> Any:
    if isinstance(value, Part):
        return value.describe()
    return list(value) if isinstance(value, tuple) else value


def _class_path(cls: type) -> str:
    """Our own classes go by their public name, so that moving one breaks no stored model."""
    ours = cls.__module__.startswith(f"{__package__}.")
    return f"{__package__ if ours else cls.__module__}.{cls.__qualname__}"


def subclasses(cls: type[P]) -> Iterator[type[P]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from subclasses(subclass)
