"""A page of the suggested images or signals, to label them from."""

import base64
import io
from dataclasses import replace

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from torch import Tensor

from lit_pretrain import pictures
from lit_pretrain.inputs import Images
from lit_pretrain.inputs.list_columns import INPUT
from lit_pretrain.inputs.reader import with_longer_side
from lit_pretrain.layers.batches import as_floats
from lit_pretrain.study.suggestion.command import Suggestions

# A person may need more detail than a model is given. Files are read again at this longer side.
SIDE, DETAILED_FROM = 320, 128


def has_pictures(found: Suggestions) -> bool:
    return len(found.format.shape) == 3 or found.format.signal is not None


def contact_sheet(found: Suggestions, table_name: str) -> str:
    wanted = found.format
    if isinstance(found.reader, Images) and max(wanted.shape[1:]) >= DETAILED_FROM:
        size = with_longer_side(wanted.shape[1], wanted.shape[2], SIDE)
        wanted = replace(wanted, shape=(3 if wanted.are_photos else wanted.shape[0], *size))
    images = pictures.of_examples(as_floats(found.reader.read_rows(wanted, found.rows)), wanted)
    assert images is not None
    environment = Environment(
        loader=PackageLoader("lit_pretrain.study.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    tiles = zip(found.table[INPUT], map(_data_uri, images), strict=True)
    return environment.get_template("contact-sheet.html").render(
        table=table_name, tiles=list(tiles), classes=found.studied.classes if found.studied else []
    )


def _data_uri(image: Tensor) -> str:
    """As a JPEG, since a page may hold thousands."""
    pixels = (image.expand(3, -1, -1) * 255).round().byte().permute(1, 2, 0).numpy()
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
