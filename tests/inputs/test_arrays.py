import numpy as np
import pytest
import torch

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.layers.input_format import InputFormat

IMAGES = np.random.default_rng(0).integers(256, size=(5, 3, 6, 7), dtype=np.uint8)


@pytest.fixture
def reader(tmp_path):
    def save(array=None, options=None, **arrays):
        path = tmp_path / ("data.npz" if arrays else "data.npy")
        np.savez(path, **arrays) if arrays else np.save(path, array)
        return open_reader(path, options or Options())

    return save


def read(reader, wanted=None):
    wanted = wanted or reader.propose(np.arange(0), np.arange(0))
    return wanted, torch.cat(list(reader.read(wanted)))


@pytest.mark.parametrize(
    "form",
    [
        IMAGES,
        IMAGES.transpose(0, 2, 3, 1),
        IMAGES / 255,
        IMAGES.astype(">f4"),
        np.asfortranarray(IMAGES.astype(np.int64)),
        np.concatenate([IMAGES, np.full_like(IMAGES[:, :1], 255)], 1).transpose(0, 2, 3, 1),
    ],
)
def test_every_form_gives_the_same_pixels(reader, form):
    wanted, found = read(reader(form))
    assert wanted == InputFormat((3, 6, 7), "bytes") and np.array_equal(found, IMAGES)


def test_grey_images_need_no_channel_axis(reader):
    assert np.array_equal(read(reader(IMAGES[:, 0]))[1], IMAGES[:, :1])


@pytest.mark.parametrize("values", [IMAGES / 100, IMAGES - 128.0, IMAGES.reshape(5, -1)])
def test_what_is_not_pixels_keeps_its_values(reader, values):
    wanted, found = read(reader(values))
    assert wanted.values == "raw" and np.array_equal(found, values.astype(np.float32))


def test_other_images_are_brought_to_the_models_size_and_colours(reader):
    _, found = read(reader(np.full((2, 20, 20, 3), 51, np.uint8)), InputFormat((1, 4, 5), "bytes"))
    assert found.shape == (2, 1, 4, 5) and (found == 51).all()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([0, 1, -1, 2, 0]), ["0", "1", "", "2", "0"]),
        (np.array([1, -1, -1, 1, 1]), ["1", "-1", "-1", "1", "1"]),
        (np.array([[0.5], [-1], [np.nan], [2], [0]]), ["0.5", "-1.0", "", "2.0", "0.0"]),
        (np.array([b"a", b"b", b"", b"a", b"b"]), ["a", "b", "", "a", "b"]),
    ],
)
def test_labels_and_their_absence(reader, labels, expected):
    assert reader(X=IMAGES, y=labels).index().label.tolist() == expected


def test_keys_name_the_parts_and_a_file_may_hold_the_labels(reader, tmp_path):
    index = reader(x_train=IMAGES, y_train=np.arange(5), x_test=IMAGES[:1], y_test=[3]).index()
    assert index.part.tolist() == [""] * 5 + ["test"] and index.label.iloc[-1] == "3"
    np.save(tmp_path / "y.npy", np.arange(5) + 1)
    assert reader(IMAGES, Options(label=str(tmp_path / "y.npy"))).index().value.sum() == 15


def test_faults_are_named(reader):
    gap = IMAGES / 255
    gap[3, 0, 0, 0] = np.nan
    cases = {
        "NaN or an infinity in example 3": lambda: read(reader(gap)),
        "could be first or last": lambda: read(reader(np.zeros((2, 3, 8, 3)))),
        "not one-hot": lambda: reader(x=IMAGES, y=np.eye(5)).index(),
        "Name the inputs x": lambda: reader(a=IMAGES, b=IMAGES).index(),
        "can't be read as plain arrays": lambda: reader(np.array([{}, {}])).index(),
        "input is pixels": lambda: read(reader(IMAGES - 9.0), InputFormat((3, 6, 7), "bytes")),
        "the model's input is 4": lambda: read(reader(np.zeros((2, 5))), InputFormat((4,), "raw")),
    }
    for message, case in cases.items():
        with pytest.raises(DataError, match=message):
            case()


def test_a_pixel_just_past_one_does_not_darken_the_rest(reader):
    assert np.array_equal(
        read(reader(IMAGES / 254.999), InputFormat((3, 6, 7), "bytes"))[1], IMAGES
    )


def test_signals_are_not_resized_as_photos(reader):
    assert read(reader(np.linspace(-1, 1, 6000).reshape(2, 3, 1000)))[0].shape == (1, 3, 1000)


def test_minus_one_is_a_value_in_a_regression(reader):
    index = reader(options=Options(task="regression"), x=IMAGES, y=np.arange(5) - 1).index()
    assert index.value.tolist() == [-1, 0, 1, 2, 3]
