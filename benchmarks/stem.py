"""A backbone on ten spectral bands: is its stem better adapted, or reinitialised?

The data folder holds AVIRIS's Indian Pines scene, as Indian_pines_corrected.npy and
Indian_pines_gt.npy. Patches overlap, which flatters both ways alike.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import yaml
from numpy.lib.stride_tricks import sliding_window_view

import lit_pretrain

SIDE, BANDS, CLASSES, EACH = 15, 10, 8, 75
STUDY = """
labels: [80]
folds: 4
networks:
  net:
    preprocessing: [{class_path: Standardisation, init_args: {per_channel: true}}]
    layers:
      backbone:
        layer:
          class_path: Backbone
          init_args: {name: convnext_atto.d2_in1k, size: 64, normalise: false}
recipes:
  ridge: {model: {class_path: RidgeProbe, init_args: {crop: 1}}, steps: 1}
  tuned:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.0003, weight_decay: 0.05}}
        schedule: one_cycle
        label_smoothing: 0.1
        augmentation: {rotation: 10, scale: 0.1, shift: 0.06}
    steps: 200
    batch_size: 16
methods:
  adapted: {stages: [probe: ridge, finetune: tuned]}
  reinitialised: {stages: [reinitialise: [backbone.stem], probe: ridge, finetune: tuned]}
contrasts: [[reinitialised, adapted]]
"""


def patches(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Of the commonest classes, labelled by their centre."""
    scene, truth = (np.load(data / f"Indian_pines_{name}.npy") for name in ("corrected", "gt"))
    bands = scene.reshape(*scene.shape[:2], BANDS, -1).mean(-1, dtype=np.float32)
    every = sliding_window_view(bands, (SIDE, SIDE), (0, 1)).reshape(-1, BANDS, SIDE, SIDE)
    labels = truth[SIDE // 2 : -(SIDE // 2), SIDE // 2 : -(SIDE // 2)].ravel()
    commonest = 1 + np.bincount(labels)[1:].argsort()[-CLASSES:]
    random = np.random.default_rng(0)
    members = [random.choice(np.flatnonzero(labels == own), 2 * EACH, False) for own in commonest]
    chosen = random.permutation(np.concatenate(members))
    return every[chosen], labels[chosen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    (x, y), half = patches(parser.parse_args().data), CLASSES * EACH
    with tempfile.TemporaryDirectory() as name:
        (config := Path(name) / "study.yaml").write_text(yaml.safe_dump(yaml.safe_load(STUDY)))
        options = {"config": config, "copies": "none", "task": "classes", "metric": "error"}
        lit_pretrain.compare(
            x[:half], y[:half], test=(x[half:], y[half:]), out=Path(name) / "study", **options
        )


if __name__ == "__main__":
    main()
