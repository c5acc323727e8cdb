import io
import sys

import pytest

from lit_pretrain import cli
from lit_pretrain.cli import configs
from lit_pretrain.errors import DataError


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("cp1252", "-2 ± 1 for é, \\u732b"), ("utf-8", "\N{MINUS SIGN}2 ± 1 for é, 猫")],
)
def test_redirected_output_takes_any_text(monkeypatch, encoding, expected):
    def speak(*_):
        print(text := "\N{MINUS SIGN}2 ± 1 for é, 猫")
        raise DataError(text)

    streams = {name: io.TextIOWrapper(io.BytesIO(), encoding) for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(configs, "run", speak)
    with pytest.raises(SystemExit):
        cli.main(["configs"])
    for stream in streams.values():
        assert stream.buffer.getvalue().decode(encoding).strip() == expected
        assert stream.errors == "strict"
