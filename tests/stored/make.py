"""Writes the tiny runs of a new format version: python make.py FOLDER. Never rewrite an old one."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml

import lit_pretrain
from lit_pretrain import cli

RUNS = yaml.safe_load("""
pretrained:
  model:
    class_path: Pretrainer
    init_args:
      preprocessing: [Standardisation, {class_path: PatchWhitening, init_args: {size: 3}}]
      layers:
        conv1:
          layer:
            class_path: Convolutional
            init_args:
              {filters: 3, kernel: 3, pool: 2, hidden: NoisyReLU,
               visible: {class_path: Gaussian, init_args: {learn_sigma: true, energy: denoising}}}
          rule: DenoisingScoreMatching
          init: {scale: 0.3}
          lr: 0.0001
        h2:
          layer: {class_path: Dense, init_args: {size: 4, visible: NoisyReLU}}
          init: {scale: 0.3}
  data: &images {class_path: Files, init_args: {path: images.npz}}
fine-tuned:
  model: {class_path: FineTuner, init_args: {pretrained: pretrained, batch_norm: true}}
  data: *images
  trainer: {max_steps: 5}
regression:
  model:
    class_path: LinearProbe
    init_args: {layers: {h1: {class_path: Dense, init_args: {size: 3}}}}
  data: {class_path: Files, init_args: {path: table.csv, label: price, ignore: [label]}}
  trainer: {max_steps: 5}
study:
  data: {class_path: Files, init_args: {path: table.csv}}
  labels: [pool]
  folds: 2
  workers: 1
  networks:
    net: {layers: {h1: {layer: {class_path: Dense, init_args: {size: 3, visible: Gaussian}}}}}
  recipes: {plain: {model: {class_path: FineTuner}, steps: 5}}
  methods:
    scratch: {stages: [finetune: plain]}
    pretrained: {stages: [pretrain: unlabelled, finetune: plain]}
trees:
  data: {class_path: Files, init_args: {path: table.csv}}
  labels: [pool]
  folds: 2
  workers: 1
  networks: {net: {layers: {}}}
  recipes: {}
  methods: {trees: {stages: [rival: GradientBoosting]}}
signals:
  model:
    class_path: RidgeProbe
    init_args:
      preprocessing: [AsSignal]
      layers: {kernels: {class_path: RandomKernels, init_args: {kernels: 2}}}
  data: {class_path: Files, init_args: {path: signals.tsv, header: false, label: "1"}}
  trainer: {max_steps: 1}
dates:
  data: {class_path: Files, init_args: {path: dated.csv, label: price}}
  labels: [pool]
  folds: 2
  workers: 1
  networks: {net: {layers: {}}}
  recipes: {}
  methods: {linear: {stages: [rival: LinearModel]}}
backbone:
  model:
    class_path: RidgeProbe
    init_args:
      crop: 0.7
      flips: true
      layers:
        net:
          class_path: Backbone
          init_args: {name: test_convnext, pretrained: false, size: 32, depths: 2}
  data: *images
  trainer: {max_steps: 1}
""")


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    random = np.random.default_rng(0)
    np.savez("images.npz", x=random.integers(256, size=(20, 6, 6), dtype="u1"), y=np.arange(20) % 2)
    table = pd.DataFrame({"price": random.normal(50, 9, 40), "size": random.normal(size=40)}).round(
        3
    )
    table = table.assign(
        kind=random.choice(["Aa", "aa"], 40), label=np.resize(["ok", "ok", "worn"], 40)
    )
    table.loc[3, "size"] = None
    table.to_csv("table.csv", index_label="id")
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.permutation(400)[:40], "D")
    table[["price", "size"]].assign(day=days.strftime("%d/%m/%Y")).to_csv("dated.csv", index=False)
    walks = np.column_stack([np.arange(20) % 2, random.normal(size=(20, 30)).cumsum(1)])
    np.savetxt("signals.tsv", walks, "%.4g", "\t")
    for name, config in RUNS.items():
        Path("given.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        cli.main(
            ["compare" if "methods" in config else "fit", "--config=given.yaml", f"--out={name}"]
        )
        run = Path(name) / "best" if "methods" in config else Path(name)
        data = config["data"]["init_args"]["path"]
        suffix = "csv" if lit_pretrain.load(run).classes else "npy"
        cli.main(["predict", str(run), f"--data={data}", f"--to={name}.{suffix}"])
    for path in Path().rglob("config.yaml"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))
    for path in [*Path().glob("*/logs"), *Path().glob("*/pictures")]:
        shutil.rmtree(path)
    for path in [Path("given.yaml"), *Path().glob("*/.lock")]:
        path.unlink()


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]))
