"""A model as a file that needs nothing of this package."""

import copy
import io
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save as as_safetensors

from lit_pretrain import logs
from lit_pretrain.errors import require
from lit_pretrain.layers import Cautious, Network
from lit_pretrain.runs.files import write_bytes

METADATA = "lit_pretrain.json"

Model = Network | Cautious


def export(model: Model, path: str | Path) -> None:
    """Write `.onnx`, `.pt2` or `.safetensors`, by the suffix, in single precision."""
    path, writers = Path(path), {".onnx": _onnx, ".pt2": _pt2, ".safetensors": _safetensors}
    require(path.suffix.lower() in writers, f"{path} must end in one of {', '.join(writers)}.")
    plain = copy.deepcopy(model).cpu().float().eval()
    if not isinstance(plain, Cautious) and path.suffix.lower() != ".safetensors":
        plain.familiarity = None  # No output would use its tensors.
    for parameter in plain.parameters():  # A backbone's lie channels last.
        parameter.data = parameter.data.contiguous()
    write_bytes(path, writers[path.suffix.lower()](plain))


def metadata(model: Model) -> dict[str, Any]:
    """What it takes to prepare the input, and to read the output."""
    network = _network_of(model)
    output = "value" if network.regression else "logits" if network.classes else "features"
    cautions: dict[str, Any] = {}
    if isinstance(model, Cautious):
        cautions = {"outputs": model.names, "unsure_below": model.unsure_below}
    layout = network.input_format.array if network.input_format.are_pixels else None
    columns = [
        {"name": column.name, "categories": column.categories or None}
        | ({"keeps_case": True} if column.keeps_case else {})
        | ({"unit": "days since 1970-01-01 UTC"} if column.role == "date" else {})
        for column in network.input_format.inputs
    ]
    return {
        "classes": network.classes,
        "class_offsets": network.class_offsets or [0.0] * len(network.classes),
        "input_shape": list(network.input_shape),
        "input": "pixels" if network.input_format.are_pixels else network.input_format.values,
        "white": layout.white if layout else None,
        "columns": columns,
        "output": output,
    } | cautions


def _network_of(model: Model) -> Network:
    return model.network if isinstance(model, Cautious) else model


def _program(model: Model) -> torch.export.ExportedProgram:
    example = torch.zeros(3, *_network_of(model).input_shape)
    return torch.export.export(model, (example,), dynamic_shapes=[{0: torch.export.Dim("batch")}])


def _pt2(model: Model) -> bytes:
    program, buffer = _program(model.requires_grad_(False)), io.BytesIO()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds this machine's paths.
        _forget_device(node)
    program.graph_module.recompile()
    torch.export.save(program, buffer, extra_files={METADATA: json.dumps(metadata(model))})
    return buffer.getvalue()


def _forget_device(node: torch.fx.Node) -> None:
    """Tracing writes the CPU into each conversion and its check, where `to` can't move it."""
    if node.target is torch.ops.aten.to.device:
        node.target, node.args = torch.ops.aten.to.dtype, (node.args[0], *node.args[2:])
    node.kwargs = {name: value for name, value in node.kwargs.items() if name != "device"}


def _onnx(model: Model) -> bytes:
    require(find_spec("onnxscript"), "ONNX needs the export extra: pip install '.[export]'.")
    # Both tell of torch's own deprecations.
    with logs.only_from(logging.ERROR, "torch.onnx"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _program(model),
            (),
            input_names=["input"],
            output_names=model.names if isinstance(model, Cautious) else ["output"],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold this machine's paths.
    program.model.metadata_props.update(_as_text(metadata(model)))
    content: bytes = program.model_proto.SerializeToString()
    return content


def _safetensors(model: Model) -> bytes:
    network = _network_of(model)
    tensors = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    return as_safetensors(tensors, _as_text(metadata(model) | {"network": network.describe()}))


def _as_text(entries: dict[str, Any]) -> dict[str, str]:
    return {key: json.dumps(value) for key, value in entries.items()}
