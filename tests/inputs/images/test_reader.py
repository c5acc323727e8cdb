import unicodedata

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from lit_pretrain.errors import ConfigError, DataError
from lit_pretrain.inputs import Options, limits, open_reader
from lit_pretrain.layers.input_format import InputFormat

SHADES = np.random.default_rng(0).integers(2, size=(12, 18), dtype=np.uint8) * 255
COLOURS = np.stack([SHADES, SHADES[::-1], 255 - SHADES], axis=2)


def tree(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(SHADES).save(folder / name, "PNG")
    return folder


def read(path, **options):
    reader = open_reader(path, Options(**options))
    wanted = reader.propose(np.arange(len(reader.index())), np.arange(0))
    return wanted, torch.cat(list(reader.read(wanted)))


def turned(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def clear_where_white(image):
    black = np.zeros((*SHADES.shape, 3), np.uint8)
    return Image.fromarray(np.dstack([black, 255 - SHADES])), {}


FORMS = {
    "1-bit.png": (SHADES, lambda image: (image.convert("1"), {})),
    "grey as rgb.BMP": (SHADES, lambda image: (image.convert("RGB"), {})),
    "palette.gif": (COLOURS, lambda image: (image.quantize(8), {})),
    "alpha.png": (SHADES, clear_where_white),
    "opaque alpha.png": (COLOURS, lambda image: (image.convert("RGBA"), {})),
    "16-bit.png": (SHADES, lambda _: (Image.fromarray(SHADES.astype(np.uint16) * 257), {})),
    "16-bit.TIFF": (SHADES, lambda _: (Image.fromarray(SHADES.astype(np.uint16) * 257), {})),
    "float.tif": (SHADES, lambda _: (Image.fromarray(SHADES.astype(np.float32) / 255), {})),
    "cmyk.tif": (COLOURS, lambda image: (image.convert("CMYK"), {})),
    "turned.png": (COLOURS, turned),
    "turned.tif": (COLOURS, turned),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_pixels_of_a_clean_file(tmp_path, name):
    pixels, change = FORMS[name]
    Image.fromarray(pixels).save(tmp_path / "clean.png")
    image, settings = change(Image.fromarray(pixels))
    image.save(tmp_path / name, **settings)
    (expected_format, expected), (wanted, found) = (
        read(tmp_path / file, image_size=9) for file in ("clean.png", name)
    )
    assert wanted == expected_format and wanted.shape[1:] == (6, 9)
    assert torch.equal(found, expected)


def test_a_photo_is_turned_upright(tmp_path):
    image, settings = turned(Image.fromarray(SHADES))
    image.save(tmp_path / "photo.JPG", quality=100, **settings)
    assert (read(tmp_path)[1][0, 0].int() - torch.tensor(SHADES)).abs().max() < 4


def test_twelve_bits_in_sixteen_keep_all_their_shades(tmp_path):
    values = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    Image.fromarray(values).save(tmp_path / "scan.png")
    wanted, found = read(tmp_path, image_size=64)
    assert wanted.values == "deep" and np.array_equal((found[0, 0] * 65535).round(), values)


def test_mixed_sizes_and_modes_share_the_typical_size(tmp_path):
    for name, size, mode in (
        ("a", (640, 480), "L"),
        ("b", (640, 480), "L"),
        ("c", (30, 99), "RGB"),
    ):
        Image.new(mode, size, "red").save(tmp_path / f"{name}.png")
    wanted, found = read(tmp_path)
    assert wanted.shape == (3, 96, 128) and found[:, :, 0, 0].tolist() == [[76] * 3] * 2 + [
        [255, 0, 0]
    ]


def test_names_and_classes_are_the_users_own_without_hidden_or_system_files(tmp_path):
    apart = unicodedata.normalize("NFD", "fêlé")
    tree(tmp_path, f"{apart}/part 1.PNG", "ok/deep/b.png", "loose.png", "Unlabeled/c.png")
    tree(
        tmp_path,
        "ok/._b.png",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/ok/b.png",
        "ok/Thumbs.db",
        "notes.txt",
    )
    (tmp_path / "ok/loop").symlink_to(tmp_path)
    reader = open_reader(tmp_path, Options())
    assert dict(zip(reader.names(None), reader.index().label, strict=True)) == {
        "Unlabeled/c.png": "", "fêlé/part 1.PNG": "fêlé", "loose.png": "", "ok/deep/b.png": "ok",
    }  # fmt: skip
    assert reader.notes == ["Skipped as not images: 1 file, such as notes.txt."]


def test_train_val_and_test_folders_set_the_parts(tmp_path):
    tree(tmp_path, "Train/a/1.png", "test/b/1.png", "valid/a/1.png")
    index = open_reader(tmp_path, Options()).index()
    assert index[["label", "part"]].values.tolist() == [["a", ""], ["b", "test"], ["a", "val"]]
    with pytest.raises(DataError, match="extra lies beside train/"):
        open_reader(tree(tmp_path, "extra/1.png"), Options()).index()


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [(r"part\d+", ["part7", ""]), (r"(\d+)_", ["7", ""]), (r"^\w+/(\w+)/", ["x", "y"])],
)
def test_a_pattern_gives_the_groups(tmp_path, pattern, groups):
    tree(tmp_path, "a/x/part7_1.png", "a/y/other.png")
    assert open_reader(tmp_path, Options(group=pattern)).groups(pattern).tolist() == groups


def test_a_bad_pattern_is_named(tmp_path):
    with pytest.raises(ConfigError, match="isn't a regular expression"):
        open_reader(tree(tmp_path, "a.png"), Options()).groups("*_")


@pytest.mark.parametrize("kept", [0, 20, 60])
def test_a_corrupt_image_is_named(tmp_path, kept):
    path = tree(tmp_path, "a/good.png", "a/cut.png") / "a/cut.png"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=r"cut.png can't be read as an image"):
        read(tmp_path)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 10000 10000 255\n")
    with pytest.raises(
        DataError, match=f"huge.pgm has over {limits.MOST_PIXELS // 10**6} million"
    ):
        read(tmp_path)


def test_what_would_be_lost_silently_is_refused(tmp_path):
    pages = [Image.fromarray(SHADES)] * 2
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(DataError, match="holds several images"):
        read(tmp_path)
    with pytest.raises(DataError, match=r"phone.HEIC is in a format"):
        read(tree(tmp_path, "phone.HEIC"))


def test_a_model_of_a_table_takes_no_images(tmp_path):
    with pytest.raises(DataError, match="input is a table"):
        next(open_reader(tree(tmp_path, "a.png"), Options()).read(InputFormat((3,), "table")))


def test_a_split_never_becomes_a_class(tmp_path):
    index = open_reader(
        tree(tmp_path / "a", "training_set/cat/1.png", "test_set/cat/2.png"), Options()
    ).index()
    assert index[["label", "part"]].values.tolist() == [["cat", "test"], ["cat", ""]]
    with pytest.raises(DataError, match="no train/ lies beside it"):
        open_reader(tree(tmp_path / "b", "cat/1.png", "test/cat/2.png"), Options()).index()
