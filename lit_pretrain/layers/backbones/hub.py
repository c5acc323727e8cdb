"""timm's names and weights, without the minutes that its client waits for a silent hub."""

import difflib
import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Thread
from typing import Any

from lit_pretrain.errors import ConfigError, require

WEIGHTS = "model.safetensors"
SECONDS_TO_ANSWER = 3

downloads_are_off = ContextVar("downloads_are_off", default=False)


class SilentHub(ConfigError):
    """No other download is worth the wait."""


@contextmanager
def without_downloads() -> Iterator[None]:
    """Backbones that are built meanwhile keep random weights in place of the hub's."""
    token = downloads_are_off.set(True)
    try:
        yield
    finally:
        downloads_are_off.reset(token)


def settings_of(name: str) -> Any:
    """What timm knows of a model's weights: their source, licence and input."""
    import timm  # It takes a second, which only its users should wait for.

    # With a prefix, timm would fetch and build whatever the name points to.
    require(re.fullmatch(r"[\w.-]+", name), f"{name} isn't the plain name of a model in timm.")
    try:
        settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # The model has no weights with that tag.
        settings = None
    if settings is None:
        close = difflib.get_close_matches(name, timm.list_models(pretrained=True))
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise ConfigError(f"timm has no model named {name}.{hint}")
    return settings


def cached_weights(name: str) -> str | None:
    """The file of a model that has been downloaded before."""
    from huggingface_hub import try_to_load_from_cache

    repository = settings_of(name).hf_hub_id
    path = repository and try_to_load_from_cache(repository, WEIGHTS)
    return path if isinstance(path, str) else None


def repository_of(name: str) -> str:
    repository: str | None = settings_of(name).hf_hub_id
    if not repository:
        raise ConfigError(f"Hugging Face has no weights of {name}. Give them as a file.")
    return repository


def weights_file(name: str) -> str:
    """The hub is asked only for what isn't here."""
    from huggingface_hub import hf_hub_download

    if path := cached_weights(name):
        return path
    repository = repository_of(name)
    try:
        _await_answer(repository)
        return str(hf_hub_download(repository, WEIGHTS))
    except TimeoutError:
        raise SilentHub(f"Hugging Face didn't answer in {SECONDS_TO_ANSWER} seconds.") from None
    except Exception as error:  # The hub's client has errors of many kinds.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ConfigError(f"Can't download {repository} from Hugging Face: {cause}.") from None


def _await_answer(repository: str) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(hf_hub_url(repository, WEIGHTS)))
        except Exception as error:
            answer.set_exception(error)

    # The client's own timeout covers neither a name's lookup nor its retries.
    Thread(target=ask, daemon=True).start()
    answer.result(SECONDS_TO_ANSWER)
