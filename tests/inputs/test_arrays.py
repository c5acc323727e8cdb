import numpy as np
import pytest
import torch

from lit_pretrain.errors import DataError
from lit_pretrain.inputs import Options, open_reader
from lit_pretrain.inputs.labels import settle
from lit_pretrain.layers.input_format import InputFormat

IMAGES = np.random.default_rng(0).integers(256, size=(5, 3, 6, 7), dtype=np.uint8)
ANSWERS = Options(purpose="answers")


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
    ],
)
def test_every_form_gives_the_same_pixels(reader, form):
    wanted, found = read(reader(form))
    assert (wanted.shape, wanted.values) == ((3, 6, 7), "bytes") and np.array_equal(found, IMAGES)


def test_a_fourth_channel_is_a_channel_unless_the_model_was_trained_on_files(reader):
    four = np.concatenate([IMAGES, np.full_like(IMAGES[:, :1], 255)], 1)
    wanted, found = read(own := reader(four.transpose(0, 2, 3, 1)))
    assert wanted.shape == (4, 6, 7) and np.array_equal(found, four) and not own.notes
    assert np.array_equal(read(own, InputFormat((3, 6, 7), "bytes"))[1], IMAGES)
    assert "taken for opacity" in own.notes[0]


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
        (np.array([[0.5], [-1], [np.nan], [-2], [0]]), ["0.5", "-1", "", "-2", "0"]),
        (np.array([b"a", b"b", b"", b"a", b"b"]), ["a", "b", "", "a", "b"]),
    ],
)
def test_labels_and_their_absence(reader, labels, expected):
    index = reader(X=IMAGES, y=labels).index()
    assert settle(index.label, index.value, None)[0].tolist() == expected


def test_keys_name_the_parts_and_a_file_may_hold_the_labels(reader, tmp_path):
    index = reader(x_train=IMAGES, y_train=np.arange(5), x_test=IMAGES[:1], y_test=[3]).index()
    assert index.part.tolist() == [""] * 5 + ["test"] and index.label.iloc[-1] == "3"
    np.save(tmp_path / "y.npy", np.arange(5) + 1)
    assert reader(IMAGES, Options(label=str(tmp_path / "y.npy"))).index().value.sum() == 15


def test_faults_are_named(reader):
    gap = IMAGES / 255
    gap[3, 0, 0, 0] = np.nan
    mixed = np.concatenate([IMAGES, IMAGES / 255])
    cases = {
        "NaN or an infinity in example 3": lambda: read(reader(gap)),
        "could be first or last": lambda: read(reader(np.zeros((2, 3, 8, 3)))),
        "not one-hot": lambda: reader(x=IMAGES, y=np.eye(5)).index(),
        "Name the inputs x": lambda: reader(a=IMAGES, b=IMAGES).index(),
        "can't be read as plain arrays": lambda: reader(np.array([{}, {}])).index(),
        "input is pixels": lambda: read(reader(IMAGES - 0.5), InputFormat((3, 6, 7), "bytes")),
        "0 to 1 or from 0 to 255": lambda: read(reader(mixed), InputFormat((3, 6, 7), "bytes")),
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


@pytest.mark.parametrize("shape", [(400, 3), (400, 12), (9, 128)])
@pytest.mark.parametrize("shift", [0, -0.5])
def test_sensors_stay_apart_whatever_their_range(reader, shape, shift):
    series = (np.random.default_rng(0).random((6, *shape)) + shift).astype(np.float32)
    wanted, found = read(reader(series))
    assert wanted.values == "raw" and np.array_equal(found[:, 0], series)
    with pytest.raises(DataError, match="order of axes that training had"):
        read(reader(series.transpose(0, 2, 1), ANSWERS), wanted)


@pytest.mark.parametrize(
    ("stored", "flag", "shape"),
    [
        ((13, 8, 8), None, (13, 8, 8)),
        ((8, 8, 13), None, (13, 8, 8)),
        ((3, 8, 4), "last", (4, 3, 8)),
    ],
)
def test_the_channels_lie_beside_a_square_or_where_the_flag_says(reader, stored, flag, shape):
    assert read(reader(-np.ones((2, *stored)), Options(channels=flag)))[0].shape == shape


def test_one_hot_pixel_changes_no_other_value(reader):
    shades = np.random.default_rng(0).random((6, 8, 8)).astype(np.float32)
    wanted, expected = read(reader(shades))
    shades[0, 0, 0], expected[0, 0, 0, 0] = 1.6, 1
    hot = reader(shades, ANSWERS)
    assert torch.equal(read(hot, wanted)[1], expected) and "In 1 of its 6" in hot.notes[0]


@pytest.mark.parametrize("whole", [True, False])
def test_another_range_is_named_with_trainings(reader, whole):
    values = np.random.default_rng(0).random((20, 8, 8))
    values[0, 0, :2] = 0, 1
    wanted, _ = read(own := reader((240 * values).round(0 if whole else 3)))
    assert not own.notes
    read(new := reader(values, ANSWERS), wanted)
    assert "spans 0 to 1, where the training data spans 0 to 240" in new.notes[0]
    with pytest.raises(DataError, match=r"spans 0 to 1, where the training data spans 0 to 240"):
        read(reader(values, Options(purpose="unlabeled")), wanted)


@pytest.mark.parametrize("shape", [(5, 3, 7, 6), (5, 3, 12, 14), (5, 126), (5, 2, 6, 7)])
def test_another_shape_than_that_of_trainings_array_is_refused(reader, shape):
    wanted, _ = read(reader(IMAGES))
    with pytest.raises(DataError, match="the model's input is 3×6×7"):
        read(reader(np.zeros(shape, np.uint8), ANSWERS), wanted)


def test_a_single_example_is_one_example(reader):
    images = IMAGES[..., :6].transpose(0, 2, 3, 1)
    for wanted in (read(reader(images))[0], InputFormat((3, 6, 6), "bytes")):
        one = reader(images[0], ANSWERS)
        assert one.names(wanted) == ["0"] and np.array_equal(
            read(one, wanted)[1], IMAGES[:1, ..., :6]
        )


def test_arrays_that_are_not_used_are_named(reader):
    own = reader(x=IMAGES, y=np.arange(5), patient=np.arange(5))
    own.index()
    assert own.notes == ["Arrays that aren't used: patient."]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_integers_that_end_at_one_are_black_and_white_unless_training_said_otherwise(reader, dtype):
    binary = (IMAGES > 127).astype(dtype)
    found = read(own := reader(binary, ANSWERS), InputFormat((3, 6, 7), "bytes"))[1]
    assert np.array_equal(found, 255 * binary) and "only 0 and 1" in own.notes[0]
    wanted = read(reader(IMAGES))[0]
    assert np.array_equal(read(reader(binary, ANSWERS), wanted)[1], binary)


def test_one_colour_image_is_one_example_whichever_end_has_its_channels(reader):
    for wanted in (read(reader(IMAGES))[0], InputFormat((3, 6, 7), "bytes")):
        for image in (IMAGES[0], IMAGES[0].transpose(1, 2, 0)):
            assert np.array_equal(read(reader(image, ANSWERS), wanted)[1], IMAGES[:1])


def test_series_of_three_sensors_are_no_colour_image_to_a_model_that_shrank_them(reader):
    series = np.random.default_rng(0).random((5, 400, 3))
    assert len(read(reader(series, ANSWERS), InputFormat((1, 128, 1), "deep"))[1]) == 5


@pytest.mark.parametrize("key", ["x_unlabeled", "x_test"])
@pytest.mark.parametrize("inputs", [IMAGES / 255, IMAGES[:, 0, 0] / 255])
def test_two_scales_within_one_file_are_refused(reader, key, inputs):
    with pytest.raises(DataError, match=f"{key} in .* spans"):
        read(reader(x=inputs, **{key: inputs * 255}))


def test_a_group_is_the_same_as_an_integer_and_as_a_float(reader):
    arrays = {"x": IMAGES, "g": np.arange(5), "x_test": IMAGES, "g_test": np.arange(5.0)}
    assert len(set(reader(**arrays).groups("g"))) == 5


def test_dates_as_text_are_in_order_of_time(reader):
    days = np.array(["9/28/2023", "10/1/2023", "12/25/2023", "1/2/2024", "2/1/2024"])
    [(_, times)] = reader(options=Options(time="day"), x=IMAGES, day=days).times(None)
    assert (np.diff(times) > 0).all()
