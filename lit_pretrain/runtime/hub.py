"""timm's pretrained models, without the minutes that its client waits for a silent hub."""

from concurrent.futures import Future
from importlib.util import find_spec
from threading import Thread
from typing import Any

from lit_pretrain.errors import ConfigError

WEIGHTS = "model.safetensors"
SECONDS_TO_ANSWER = 3


def has_timm() -> bool:
    return find_spec("timm") is not None


def cached_weights(name: str) -> str | None:
    """The file of a model that has been downloaded before."""
    from huggingface_hub import try_to_load_from_cache

    repository = _repository(name)
    path = repository and try_to_load_from_cache(repository, WEIGHTS)
    return path if isinstance(path, str) else None


def backbone(name: str) -> Any:
    """A pretrained model without its head. The hub is asked only for what isn't here."""
    if not has_timm():
        raise ConfigError("ImageNetProbe needs the timm extra: pip install '.[timm]'.")
    import timm

    try:
        overlay = None
        if path := cached_weights(name):
            overlay = {"file": path, "custom_load": False}
        elif repository := _repository(name):
            _await_answer(repository)
        return timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
        ).eval()
    except Exception as error:  # The hub's client has errors of many kinds.
        raise ConfigError(
            f"Can't get the weights of {name}: {str(error).rstrip('.')}. "
            "Try again, or leave its method out with --methods."
        ) from None


def _repository(name: str) -> str | None:
    from timm.models import get_pretrained_cfg

    settings = get_pretrained_cfg(name)
    return (settings and settings.hf_hub_id) or None


def _await_answer(repository: str) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import EntryNotFoundError

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(hf_hub_url(repository, WEIGHTS)))
        except EntryNotFoundError:  # The hub is there, and timm knows the other names.
            answer.set_result(None)
        except Exception as error:
            answer.set_exception(error)

    # The client's own timeout covers neither a name's lookup nor its retries.
    Thread(target=ask, daemon=True).start()
    try:
        answer.result(SECONDS_TO_ANSWER)
    except TimeoutError:
        raise TimeoutError(f"Hugging Face didn't answer in {SECONDS_TO_ANSWER} seconds") from None
