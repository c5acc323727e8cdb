"""Printing that survives a narrow encoding, such as that of redirected output on Windows."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

HANDLER = "lit-pretrain"
LOOKALIKES = str.maketrans({"\N{MINUS SIGN}": "-", "→": "->", "≥": ">=", "≤": "<=", "±": "+-"})


@contextmanager
def tolerant_output() -> Iterator[None]:
    """What stdout or stderr can't encode is written as an escape, so that names stay apart."""
    codecs.register_error(HANDLER, _in_ascii)
    with ExitStack() as restore:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                restore.callback(stream.reconfigure, errors=stream.errors)
                stream.reconfigure(errors=HANDLER)
        yield


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(LOOKALIKES)
    return text.encode("ascii", "backslashreplace").decode(), error.end
