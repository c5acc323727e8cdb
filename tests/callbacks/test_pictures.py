from unittest.mock import MagicMock

import pytest
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger

from lit_pretrain import pictures
from lit_pretrain.callbacks import Pictures, Rollback
from lit_pretrain.layers import Convolutional, Standardisation
from lit_pretrain.modules import LayerPlan, Pretrainer


@pytest.fixture
def drawn(train, tmp_path):
    def run(*arguments, **trainer):
        train(*arguments, default_root_dir=tmp_path, **trainer)
        return {path.stem: path.read_bytes() for path in tmp_path.glob("pictures/*")}

    return run


def test_each_layer_that_sees_images_is_drawn(toy, drawn):
    stage = Pretrainer({name: LayerPlan(Convolutional(4, 3)) for name in ("conv1", "conv2")})
    files = drawn(stage, toy(), Pictures())
    assert files.keys() == {f"conv{n}-{x}" for n in "12" for x in ("filters", "reconstructions")}
    assert files["conv2-filters"] == pictures.png(pictures.filters(stage.network.layers["conv2"]))


def test_flat_data_has_no_pictures(pretrainer, toy, drawn):
    assert not drawn(pretrainer(), toy(flat=True), Pictures())


def test_a_classifiers_filters_are_those_after_rollback(classifier, toy, drawn, watch):
    def spoil(stage):
        if stage.current_epoch == 9:
            stage.network.head.weight.data.neg_()

    stage, rollback = classifier(preprocessing=[Standardisation()]), Rollback()
    spoiler = watch("on_train_epoch_end", spoil)
    files = drawn(stage, toy(), Pictures(every=10), spoiler, rollback, max_epochs=10)
    assert rollback.records[0].check < 10
    assert files == {"h1-filters": pictures.png(pictures.filters(stage.network.layers["h1"]))}


@pytest.mark.parametrize(("every", "steps"), [(None, [6]), (1, [3, 6])])
def test_loggers_get_each_picture(pretrainer, toy, drawn, tmp_path, every, steps):
    board, wandb = MagicMock(spec=TensorBoardLogger), MagicMock(spec=WandbLogger)
    drawn(pretrainer(), toy(), Pictures(every), logger=[board, wandb])
    expected = [(f"h1-{x}", step) for step in steps for x in ("filters", "reconstructions")]
    added, logged = board.experiment.add_image.call_args_list, wandb.log_image.call_args_list
    assert [(call.args[0], call.args[2]) for call in added] == expected
    assert [(call.args[0], call.kwargs["step"]) for call in logged] == expected
    assert pictures.png(added[-1].args[1]) == (tmp_path / logged[-1].args[1][0]).read_bytes()
