import signal
import subprocess
import sys
from importlib import import_module

import pytest
import torch
from torch.testing import assert_close

import lit_pretrain
from lit_pretrain.errors import ConfigError
from lit_pretrain.runs.files import read_json
from lit_pretrain.runtime.ranks import check_strategy

CASES = [
    "cd",
    "dsm",
    "msda",
    "example",
    "sparse pooling",
    "fine-tuner",
    "batch norm",
    "probe",
    "torch's batch norm",
    "hebbian",
    "contrastive",
    "propagation",
]
WITH_CHAINS = {"chains": "chain", "pcd": "chains"}
TWO = "--trainer.devices=2", "--trainer.strategy=ddp"


@pytest.fixture(scope="module")
def ranks(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    job = launch("every_case", folder=folder, ranks=2)
    assert job.wait() == 0, job.output
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", [*CASES, *WITH_CHAINS, "drawn", "self-trainer"])
def test_ranks_draw_their_own_noise_and_end_with_identical_weights(ranks, case):
    first, second = ranks
    assert_close(first[case], second[case], rtol=0, atol=0)
    assert not torch.equal(first[case, "noise"], second[case, "noise"])


@pytest.mark.parametrize("case", CASES)
def test_with_fixed_noise_they_match_one_process_on_the_joined_batches(ranks, case):
    alone = import_module("jobs").weights(case, 1, 47, fixed=True)
    assert_close(ranks[0][case, "fixed"], alone.state_dict(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("case", "key"), WITH_CHAINS.items())
def test_each_rank_keeps_its_own_chains(ranks, case, key):
    assert not torch.equal(*(rank[case, "state"][key] for rank in ranks))


def test_an_example_too_few_to_share_joins_the_batch_before(ranks):
    assert_close(ranks[0]["odd one"], ranks[1]["odd one"], rtol=0, atol=0)


def test_the_test_error_of_an_odd_set_is_that_of_one_process(ranks):
    for name, alone in import_module("jobs").scores(1).items():
        for rank in ranks:
            assert rank["scores"][name]["test_error"] == alone["test_error"]
            assert rank["scores"][name]["test_loss"] == pytest.approx(alone["test_loss"], rel=1e-6)
            for metric in ("f1", "auroc", "kappa", "area"):
                assert rank["scores"][name][f"test_{metric}"] == alone[f"test_{metric}"]


def test_the_examples_resnet_ends_with_the_same_weights_and_statistics_on_both(ranks):
    assert ranks[0]["resnet"] == ranks[1]["resnet"]


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_a_backbone_is_probed_and_tuned_alike_on_both(ranks, name):
    assert ranks[0][name] == ranks[1][name] and len(set(ranks[0][name])) == 2


def test_a_strategy_that_would_lose_the_network_is_refused():
    from pytorch_lightning import Trainer

    with pytest.raises(ConfigError, match=r"need trainer.strategy ddp"):
        check_strategy(Trainer(accelerator="cpu", devices=2, strategy="ddp_spawn", logger=False))


def slurm(task, tasks):
    values = {
        "NTASKS": tasks,
        "NTASKS_PER_NODE": tasks,
        "PROCID": task,
        "LOCALID": task,
        "NODEID": 0,
        "JOB_ID": 4321,
        "STEP_ID": 0,
        "JOB_NAME": "job",
    }
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


@pytest.mark.parametrize(("tasks", "flags"), [(1, TWO), (2, ())])
def test_a_world_of_another_size_is_refused(
    launch, config_file, pretrain_config, tmp_path, tasks, flags
):
    job = launch(
        "command",
        "fit",
        config_file(pretrain_config),
        *flags,
        folder=tmp_path,
        environments=[slurm(0, tasks)],
    )
    assert job.wait() == 1 and f"{tasks} processes were started" in job.output


AUTOENCODER = "denoising_autoencoder.DenoisingAutoencoder"
PCD = {"class_path": "PersistentContrastiveDivergence", "init_args": {"centred": True}}


@pytest.mark.parametrize(("signalled", "rule"), [(0, AUTOENCODER), (1, AUTOENCODER), (1, PCD)])
def test_a_preempted_slurm_job_saves_and_when_requeued_resumes_its_own_folder(
    launch, config_file, pretrain_config, tmp_path, same, signalled, rule
):
    pretrain_config["model"]["init_args"]["layers"]["h2"] |= {"epochs": 25, "rule": rule}

    def start(*flags):
        arguments = "fit", config_file(pretrain_config), *TWO, *flags
        return launch(
            "command", *arguments, folder=tmp_path, environments=[slurm(0, 2), slurm(1, 2)]
        )

    job = start()
    job.after_saves(1, tmp_path)
    job.processes[signalled].terminate()
    assert job.wait(30) == 128 + signal.SIGTERM and job.output.count("Stopped, and saved") == 1
    [folder] = (tmp_path / "runs").iterdir()
    assert "job4321" in folder.name and (folder / "last.ckpt").exists()
    again = start()
    assert again.wait() == 0 and again.output.count("Resumed and finished") == 1
    assert again.logs[1].read_text() == ""
    assert start("--out=whole").wait() == 0
    assert same(lit_pretrain.load(folder), lit_pretrain.load(tmp_path / "whole"))


def test_lightnings_own_launch_and_two_nodes_of_torchrun_give_the_same_run(
    config_file, finetune_config, tmp_path, real_environment, port, same
):
    def start(*arguments):
        return subprocess.Popen(
            [sys.executable, "-m", *arguments], cwd=tmp_path, env=real_environment
        )

    fit = "lit_pretrain", "fit", config_file(finetune_config), "--trainer.strategy=ddp"
    jobs = [start(*fit, "--trainer.devices=2")]
    for node in range(2):
        place = (
            "--nnodes=2",
            f"--node-rank={node}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        )
        jobs.append(
            start(
                "torch.distributed.run", *place, "-m", *fit, "--trainer.num_nodes=2", "--out=nodes"
            )
        )
    try:
        assert [job.wait(400) for job in jobs] == [0, 0, 0]
    finally:
        for job in jobs:
            job.kill()
    [launched] = (tmp_path / "runs").iterdir()
    assert same(lit_pretrain.load(launched), lit_pretrain.load(tmp_path / "nodes"))
    assert read_json(launched / "metrics.json") == read_json(tmp_path / "nodes/metrics.json")
    assert [path.name for path in (launched / "logs").iterdir()] == ["version_0"]
