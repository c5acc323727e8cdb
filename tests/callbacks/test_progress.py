import re

import pytest

from lit_pretrain.callbacks import Progress


def test_each_layer_has_a_bar_with_the_time_left(pretrainer, toy, train, capsys):
    train(pretrainer(), toy(), Progress(), enable_progress_bar=True)
    shown = capsys.readouterr().err
    for title in (r"Layer h1 \(1 of 2\)", r"Layer h2 \(2 of 2\)"):
        assert re.search(rf"{title}: 100%.*6/6 \[\d\d:\d\d<\d\d:\d\d", shown)


@pytest.mark.parametrize(
    ("trainer", "steps"), [({}, 6), ({"max_steps": 5}, 5), ({"accumulate_grad_batches": 2}, 4)]
)
def test_a_supervised_bar_counts_updates(classifier, toy, train, capsys, trainer, steps):
    train(classifier(), toy(), Progress(), enable_progress_bar=True, **trainer)
    final = capsys.readouterr().err.split("\r")[-1]
    assert re.match(rf"FineTuner: 100%.* {steps}/{steps} ", final)


def test_a_disabled_bar_is_silent(classifier, toy, train, capsys, watch):
    bar = Progress()
    train(
        classifier(),
        toy(),
        bar,
        watch("on_train_start", lambda _: bar.disable()),
        enable_progress_bar=True,
    )
    assert "FineTuner" not in capsys.readouterr().err
