"""What `sample` and `likelihood` write and print."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from lit_pretrain import pictures
from lit_pretrain.errors import ConfigError, require
from lit_pretrain.generative import Likelihood, sample
from lit_pretrain.generative.annealing import Estimate
from lit_pretrain.generative.stack import irreversible_steps, require_reversible
from lit_pretrain.layers import Binarisation, Network, Preprocessing
from lit_pretrain.layers.part import format_shape
from lit_pretrain.runs import folder
from lit_pretrain.runs.files import read_json, replacing, write_bytes, write_json

MOST_SAMPLES = 10_000


def write_samples(network: Network, to: Path, count: int, **settings: Any) -> str:
    """A grid as .png, or the values as .npy. Returns what the user should know of them."""
    suffix, shape, steps = to.suffix.lower(), network.input_shape, irreversible_steps(network)
    require(suffix in (".png", ".npy"), f"{to} must end in .png for a picture, or .npy for values.")
    require(count <= MOST_SAMPLES, f"--count is at most {MOST_SAMPLES:,}. Python takes any.")
    if suffix == ".npy":
        values = sample(network, count, **settings).float().cpu().numpy()
        with replacing(to) as partial, partial.open("wb") as file:
            np.save(file, values)
        return ""
    if signal := network.input_format.signal:
        drawn = sample(network, count, raw=not steps, means=True, **settings)
        tiles = pictures.plots(drawn.flatten(2) if steps and drawn.ndim == 4 else signal.of(drawn))
        write_bytes(to, pictures.png(pictures.grid(tiles, math.ceil(math.sqrt(count / 2)))))
        return " Each has its own scale."
    if len(shape) != 3 or shape[0] not in (1, 3):
        require_reversible(network)
        raise ConfigError(
            f"The model's input, {format_shape(shape)}, is no picture. Use --to FILE.npy."
        )
    images = sample(network, count, raw=not steps, means=True, **settings).float().cpu()
    low, high = (float(bound) for bound in images.aminmax())
    remarks = f" They are as the layers see images: {steps} can't be undone." if steps else ""
    if steps or low < 0 or high > 1:
        images = (images - low) / (high - low + 1e-12)
        remarks += f" Black is {low:.3g} and white {high:.3g}."
    write_bytes(to, pictures.png(pictures.grid(images, math.ceil(math.sqrt(count)))))
    return remarks


def describe(found: Likelihood, network: Network, subject: str) -> str:
    """Each ± is a standard error."""
    bottom, *upper = network.layers
    sampling = Estimate.mean(found.unnormalised)
    lines = [f"Log-likelihood of {len(found.unnormalised):,} {subject}, in nats per example:"]
    if found.reverse is None:
        lines.append(f"  exact        {found.mean:.2f}    log Z {found.log_partition.value:.2f}")
    else:
        for name, log_z, leaning in (
            ("AIS", found.log_partition, "high"),
            ("reverse AIS", found.reverse, "low"),
        ):
            lines.append(
                f"  {name:13}{sampling.value - log_z.value:.2f} ± {log_z.stderr:.2f}    "
                f"log Z {log_z.value:.2f}    tends to be too {leaning}"
            )
        lines.append("± is the chains' standard error. More --temperatures narrow the gap.")
    lines.append(f"The choice of examples adds a standard error of {sampling.stderr:.2f}.")
    if found.binarised:
        lines.append("Values between 0 and 1 were drawn as 0 or 1, once, with a fixed seed.")
    if found.preprocessed:
        steps = " and ".join(map(_named, network.preprocessing_steps))
        lines.append(f"It is that of the data after {steps}.")
    if upper:
        lines.append(f"It is that of layer {bottom} alone, without {', '.join(upper)}.")
    return "\n".join(lines)


def _named(step: Preprocessing) -> str:
    name = type(step).__name__
    return f"{name} at {step.threshold}" if isinstance(step, Binarisation) else name


def record(found: Likelihood, run: Path, split: str) -> None:
    """In place of the split's earlier figures. log Z is kept with the test figure that used it."""
    figures = {
        f"{split}_log_likelihood": found.mean,
        f"{split}_log_likelihood_reverse": found.reverse_mean,
    }
    if split == "test":
        forward, back = found.log_partition, found.reverse
        figures |= {
            "log_partition": forward.value,
            "log_partition_stderr": forward.stderr if back else None,
            "log_partition_reverse": back.value if back else None,
            "log_partition_reverse_stderr": back.stderr if back else None,
        }
    path = run / folder.METRICS
    earlier = read_json(path) if path.exists() else {}
    kept = {name: value for name, value in earlier.items() if name not in figures}
    write_json(path, kept | {name: round(x, 4) for name, x in figures.items() if x is not None})
