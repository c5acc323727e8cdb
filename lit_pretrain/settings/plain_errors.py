"""jsonargparse's errors, in one line of plain words."""

import re
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import contextmanager

from lit_pretrain.errors import ConfigError, LitPretrainError

UNION_NOISE = re.compile(
    r"Does not validate|Subtypes:|Errors:|NoneType|Given value|Problem with given class_path"
)
REWORDINGS = {
    r"Expected a dot import path string: (\w+)": r"No class is named \1. Your own needs its module",
    r"Importing '(\S+)' is not allowed.*": r"The run names \1. If you trust it, add --import",
    r"Expected a <class 'list'>": 'Expected a list in brackets, such as "[first, second]"',
    r"Option '(networks|recipes|methods)\b.*": "This config is a study. Run it with compare",
    r"arguments are required: data": "arguments are required: data. Give a --config",
}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, TypeError, ValueError, KeyError) as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, LitPretrainError):
            cause = cause.__cause__ or cause.__context__
        raise cause or ConfigError(_simplify(str(error))) from None


def _simplify(message: str) -> str:
    """jsonargparse reports every type that it tried. Keep the key's path and the real reasons."""
    for theirs, ours in REWORDINGS.items():
        message = re.sub(theirs, ours, message)
    keys = list(dict.fromkeys(re.findall(r'Parser key "([^"]+)"', message)))
    lines = (line.strip(" -") for line in message.splitlines())
    reasons = [line for line in lines if line and not UNION_NOISE.search(line)]
    reasons = [re.sub(r'Parser key "[^"]+":\s*', "", line)[:300] for line in reasons]
    place = f" in {' > '.join(keys)}" if keys else ""
    return f"Bad setting{place}: {'; '.join(dict.fromkeys(filter(None, reasons))) or message}"
