import re
import struct
import unicodedata

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image, ImageOps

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
    "turned grey.tif": (SHADES, turned),
    "turned cmyk.tif": (COLOURS, lambda image: turned(image.convert("CMYK"))),
    "palette.tif": (COLOURS, lambda image: (image.quantize(8), {"compression": "tiff_lzw"})),
    "alpha.tif": (SHADES, clear_where_white),
    "1-bit.tif": (SHADES, lambda image: (image.convert("1"), {"compression": "group4"})),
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
    with pytest.raises(DataError, match=r"extra lies beside train/.*--exclude"):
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
    with pytest.raises(DataError, match=f"huge.pgm has over {limits.MOST_PIXELS // 10**6} million"):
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


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_undone_as_pillow_does(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for kind in ("png", suffix):
        Image.fromarray(COLOURS).save(tmp_path / f"a.{kind}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    assert np.array_equal(read(tmp_path / f"a.{suffix}")[1][0].permute(1, 2, 0), expected)


def test_a_tag_of_the_wrong_type_does_not_matter(tmp_path):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(SHADES).save(tmp_path / "odd.jpg", exif=exif)
    assert read(tmp_path)[0].shape == (1, 18, 12)


DEEP = np.random.default_rng(0).integers(1024, size=(6, 8, 3), dtype=np.uint16)
DEEP_FORMS = {
    "plain.tif": lambda path: tifffile.imwrite(path, DEEP, photometric="rgb", compression="lzw"),
    "planar.tif": lambda path: tifffile.imwrite(
        path, DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "colour.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)),
    "colour.ppm": lambda path: path.write_bytes(b"P6 8 6 65535\n" + DEEP.astype(">u2").tobytes()),
}


@pytest.mark.parametrize("name", DEEP_FORMS)
def test_colour_keeps_its_depth(tmp_path, name):
    DEEP_FORMS[name](tmp_path / name)
    wanted, found = read(tmp_path)
    assert wanted.values == "deep"
    assert np.array_equal((found[0].permute(1, 2, 0) * 65535).round(), DEEP)


def test_a_tiffs_own_depth_and_photometry_say_what_white_is(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((4, 4), 4095, np.uint16), bitspersample=12)
    tifffile.imwrite(tmp_path / "b.tif", np.zeros((4, 4), np.uint16), photometric="miniswhite")
    assert (read(tmp_path)[1] == 255).all()


def test_floats_are_read_as_they_are_and_do_not_mix_with_pictures(tmp_path):
    degrees = np.linspace(20, 25, 48, dtype=np.float32).reshape(6, 8)
    tifffile.imwrite(tmp_path / "heat.tif", degrees)
    wanted, found = read(tmp_path)
    assert wanted.values == "raw" and np.array_equal(found[0, 0], degrees)
    with pytest.raises(DataError, match=r"photo.png is a picture"):
        read(tree(tmp_path, "photo.png"))


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_every_band_is_kept(tmp_path, bands):
    values = np.random.default_rng(0).integers(256, size=(6, 8, bands), dtype=np.uint8)
    extras = {"planarconfig": "contig", "extrasamples": [0] * (bands - 1)}
    tifffile.imwrite(tmp_path / "tile.tif", values, photometric="minisblack", **extras)
    assert np.array_equal(read(tmp_path)[1][0].permute(1, 2, 0), values)
    with pytest.raises(DataError, match=f"has {bands} bands, but the model's input has 3"):
        next(open_reader(tmp_path, Options()).read(InputFormat((3, 6, 8), "bytes")))


def test_lost_colour_and_depth_are_noted(tmp_path):
    DEEP_FORMS["plain.tif"](tmp_path / "a.tif")
    list((reader := open_reader(tmp_path, Options())).read(InputFormat((1, 6, 8), "bytes")))
    assert "1 image in colour" in reader.notes[0] and "1 image of over 8 bits" in reader.notes[1]


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["a/0.png", "a/0_mask.png", "b/1.png", "b/1_mask.png"], "*_mask*"),
        (["a/0.png", "a/mask-0.png", "b/1.png"], "mask-*"),
        (["a/images/0.png", "a/masks/0.png", "b/images/1.png", "b/masks/1.png"], "masks"),
        (["a/0.png", "a/ground_truth/0_mask.png", "b/1.png"], "ground_truth"),
    ],
)
def test_masks_are_named_with_the_pattern_that_skips_them(tmp_path, names, pattern):
    with pytest.raises(DataError, match=f'like the mask.*--exclude "{re.escape(pattern)}"'):
        open_reader(tree(tmp_path, *names), Options()).plain_index()
    assert open_reader(tmp_path, Options(exclude=[pattern])).index().label.tolist() == ["a", "b"]


@pytest.mark.parametrize("classes", [["bus", "car", "train"], ["mask", "no_mask"]])
def test_a_class_may_be_named_like_a_split_or_a_mask(tmp_path, classes):
    tree(tmp_path, *(f"{name}/0.png" for name in classes))
    assert open_reader(tmp_path, Options()).index().label.tolist() == classes


@pytest.mark.parametrize("stray", ["test/1.png", "ok/test/1.png"])
def test_a_split_among_or_inside_the_classes_is_asked_about(tmp_path, stray):
    tree(tmp_path, "bad/1.png", "ok/1.png", stray)
    with pytest.raises(DataError, match=r"test looks like a split.*--exclude.*--folders classes"):
        open_reader(tmp_path, Options()).index()
    assert len(open_reader(tmp_path, Options(folders="classes")).index()) == 3
    assert len(open_reader(tmp_path, Options(exclude=["test"])).index()) == 2


def test_an_empty_class_is_named(tmp_path):
    (tree(tmp_path, "a/1.png") / "b").mkdir()
    reader = open_reader(tmp_path, Options())
    assert len(reader) == 1 and "the folders b" in reader.notes[-1]
