"""`make kills` runs the first of these fifty times."""

import random
import signal
import time

import pytest
import torch
import yaml

KINDS = ("pretraining", "fine-tuning", "study", "two processes")
CONFIGS = yaml.safe_load("""
pretraining:
  model:
    class_path: Pretrainer
    init_args:
      layers:
        h1: {layer: Dense, rule: MarginalisedDenoising}
        h2: {layer: {class_path: Dense, init_args: {size: 6}}, rule: own_parts.Chained, epochs: 2}
        h3:
          layer: {class_path: Dense, init_args: {size: 5}}
          rule:
            class_path: PersistentContrastiveDivergence
            init_args: {centred: true, sparsity: {target: 0.2}}
          visible_bias: data
          epochs: 2
        h4:
          layer: {class_path: Dense, init_args: {size: 4}}
          rule: denoising_autoencoder.DenoisingAutoencoder
          epochs: 3
          optimizer: adam
          schedule: linear
  data: &data {class_path: own_data.Toy, init_args: {batch_size: 5}}
  trainer: {accelerator: cpu, callbacks: [MomentumRamp]}
fine-tuning: &fine-tuning
  model: &model
    class_path: FineTuner
    init_args: &tuning
      layers: {conv1: {class_path: Convolutional, init_args: {filters: 4, kernel: 3}}}
      optimizer: {class_path: AdamW, init_args: {lr: 0.05}}
      schedule: one_cycle
      dropout: 0.2
      batch_norm: true
      augmentation: {shift: 0.2}
  data: *data
  trainer:
    accelerator: cpu
    max_steps: 70
    callbacks: &rollback [{class_path: Rollback, init_args: {every: 3, unit: batch}}]
two processes: *fine-tuning
study:
  data: own_data.Toy
  labels: [30]
  folds: 2
  workers: 1
  accelerator: cpu
  networks:
    net:
      batch_size: 5
      layers: {h1: {layer: {class_path: Dense, init_args: {size: 6}}, epochs: 2}}
  recipes:
    plain:
      model: {class_path: FineTuner, init_args: {dropout: 0.2}}
      steps: 45
      batch_size: 5
      callbacks: *rollback
  methods:
    pretrained: {stages: [pretrain: unlabelled, finetune: plain]}
""")
LATEST_SAVE = dict.fromkeys(KINDS, 40) | {"pretraining": 70}  # It must reach the top layer.


@pytest.fixture
def start(launch, config_file, tmp_path):
    def run(kind, out, *flags):
        ranks = 1 + (kind == "two processes")
        command = ["compare"] if kind == "study" else ["fit", f"--trainer.devices={ranks}"]
        arguments = *command, config_file(CONFIGS[kind]), f"--out={out}", *flags
        return launch("command", *arguments, folder=tmp_path, ranks=ranks)

    return run


def finished(job, folder):
    assert job.wait() == 0, job.output
    assert not list(folder.rglob("*.partial"))
    return {path.name: torch.load(path)["state_dict"] for path in folder.rglob("*.ckpt")}


@pytest.mark.parametrize("kind", KINDS)
def test_after_sigkill_a_run_resumes_to_identical_weights(start, tmp_path, request, kind):
    expected, moments = finished(start(kind, "whole"), tmp_path / "whole"), random.Random(kind)
    kills = range(KINDS.index(kind), request.config.getoption("kills"), len(KINDS))
    for kill in kills:
        folder = tmp_path / f"killed{kill}"
        job = start(kind, folder, "--save_seconds=0")
        job.after_saves(moments.randint(1, LATEST_SAVE[kind]), folder)
        time.sleep(moments.uniform(0, 0.01))  # Into the next step, or the next write.
        job.kill()
        assert job.wait() == -signal.SIGKILL and not (folder / "model.ckpt").exists()
        torch.testing.assert_close(finished(start(kind, folder), folder), expected, rtol=0, atol=0)
    print(f"{kind}: {len(kills)} kills, all resumed to identical weights")


def test_sigterm_stops_a_studys_workers_inside_their_stages(start, tmp_path):
    flags = (
        "--methods.pretrained.stages=[finetune: plain]",
        "--recipes.plain.model.batch_norm=true",
        "--recipes.plain.steps=600",
    )
    job = start("study", "stopped", *flags, "--workers=2", "--save_seconds=0.2")
    job.after_saves(1, tmp_path / "stopped")
    job.processes[0].terminate()
    assert job.wait() == 128 + signal.SIGTERM, job.output
    saves = (tmp_path / "stopped/stages/unfinished").glob("*.ckpt")
    assert 0 < min(torch.load(path)["global_step"] for path in saves) < 600
    resumed, whole = (
        finished(start("study", out, *flags), tmp_path / out) for out in ("stopped", "whole")
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_second_process_is_kept_out_of_a_folder_in_use(start, tmp_path):
    first = start("fine-tuning", "run", "--save_seconds=0", "--trainer.max_steps=100000")
    first.after_saves(1, tmp_path / "run")
    second = start("fine-tuning", "run", "--trainer.max_steps=100000")
    assert second.wait() == 1 and "Another process is writing" in second.output
    first.kill()
