import numpy as np
import pytest
import torch
from torch import nn

import workbench as wb
from workbench.algorithms.bc import Bc
from workbench.algorithms.iql import Iql
from workbench.algorithms.optimizers import OptimizerConfig
from workbench.algorithms.td3bc import Td3Bc
from workbench.models.networks import ModelConfig
from workbench.sweeps.hydra.compose import Composer
from workbench.training.cohort import Cohort, CohortConfig, EvalConfig
from workbench.training.examples import Examples, fit_scales, shuffle, windows
from workbench.training.selection import Selection, baselines


def cohort(data, algorithm=Bc, options=None, model=None, device="cpu"):
    config = CohortConfig(
        algorithm, options or {"loss": None}, model or ModelConfig(), 32, 8, None, EvalConfig(), device
    )
    return Cohort(config, [0, 1], [OptimizerConfig("sgd", 0.01), OptimizerConfig("adam")], *data.split(0, 0))


def test_a_stacked_run_matches_a_plain_pytorch_loop(demos):
    stack, policy = cohort(demos), ModelConfig().build(3, 3, seed=1)
    optimizer, actions = torch.optim.Adam(policy.parameters()), torch.tensor(demos.actions)
    observations = stack.scales.observations(torch.tensor(demos.observations))
    for epoch in range(1, 9):
        total = 0
        for rows in shuffle(400, 400, 1, epoch).split(32):
            loss = nn.functional.cross_entropy(policy(observations[rows]), actions[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        assert stack.epoch(epoch)[1]["loss"] == pytest.approx(total / 400, abs=1e-5)
    assert stack.learner.step == 104
    torch.testing.assert_close(stack.learner.policy.modules[1].state_dict(), policy.state_dict(), atol=1e-4, rtol=0)


CASES = [(Bc, {}), (Bc, {"name": "gru", "seq_len": 4, "head": "gmm"}), (Td3Bc, {}), (Iql, {})]


def on(device, data, algorithm, model):
    options = Composer().master([f"algo={algorithm.__name__.lower()}"], False).algo
    return cohort(data, algorithm, {**options, "policy_noise": 0}, ModelConfig(**model), device)


@pytest.mark.parametrize(("algorithm", "model"), CASES)
def test_an_epoch_never_waits_for_the_device(controls, algorithm, model):
    """A meta tensor has no values, so reading one back raises, as does mixing it with the CPU's."""
    loss = on("meta", controls.select([0, 1, 2]), algorithm, model).train(1)["loss"]
    assert (loss.device.type, loss.shape) == ("meta", (2,))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("algorithm", "model"), CASES)
def test_a_gpu_gives_the_cpus_numbers(controls, algorithm, model):
    cpu, gpu = (on(device, controls, algorithm, model).epoch(1) for device in ("cpu", "cuda"))
    assert [row["loss"] for row in gpu] == pytest.approx([row["loss"] for row in cpu], abs=1e-4)


def test_windows_stay_within_episodes_and_short_ones_are_padded():
    assert [part.tolist() for part in windows(np.array([4, 1, 3]), 3)] == [[0, 1, 4, 5], [3, 3, 1, 3]]
    data = wb.Episodes.from_arrays(np.zeros((8, 1)), np.arange(8), episode_ids=[0, 0, 0, 0, 1, 2, 2, 2])
    examples = Examples(data, fit_scales(data, None, False), False, 3, torch.device("cpu"))
    ((batch, _),) = examples.batches(torch.arange(4)[None], 64)
    assert batch.actions[0].tolist() == [[0, 1, 2], [1, 2, 3], [4, 0, 0], [5, 6, 7]]
    assert batch.mask[0].sum(dim=1).tolist() == [3, 3, 1, 3]


def test_a_fixed_budget_repeats_no_example_early():
    assert sorted(torch.bincount(shuffle(10, 23, 0, 1)).tolist()) == [2] * 7 + [3] * 3


def test_scales_come_from_the_training_split_and_spare_constants(sweep, demos):
    scales, train = sweep().best().policy().scales, demos.split(0.1, 0)[0].observations
    assert scales.obs_mean.tolist() == pytest.approx(train.mean(axis=0), abs=1e-4)
    assert scales.obs_scale.tolist() == pytest.approx([*train.std(axis=0)[:2], 1], abs=1e-4)


def test_less_training_data_leaves_validation_alone(controls):
    (whole, val), (top, same), (few, again) = (
        Selection(0.1, **keys).apply(controls) for keys in ({}, {"top_fraction": 0.5}, {"max_episodes": 3})
    )
    assert val.fingerprint() == same.fingerprint() == again.fingerprint()
    assert sorted(top.returns) == sorted(whole.returns)[9:]
    assert few.num_episodes == 3
    assert set(few.returns) < set(Selection(0.1, max_episodes=6).apply(controls)[0].returns)


def test_baselines_by_hand():
    train = wb.Episodes.from_arrays(np.zeros((3, 1)), [1, 1, 0], episode_ids=[0, 0, 0])
    val = wb.Episodes.from_arrays(np.zeros((4, 1)), [0, 0, 0, 1], episode_ids=[0, 0, 0, 1])
    assert baselines(train, val) == {"constant": 0.75, "previous": 0.25}


def test_the_built_in_expert_is_cloned_however_often_it_is_evaluated(sweep):
    results = sweep("eval.every=0,5", dataset="cartpole", epochs=10)
    rarely, often = (rows for _, rows in results.epochs.groupby("eval.every"))
    assert rarely.loss.tolist() == often.loss.tolist()
    assert (rarely.return_mean.count(), often.return_mean.count()) == (1, 2)
    policy = results.best().policy()
    assert wb.collect("CartPole-v1", policy, 10, seed=1000).returns.mean() == results.runs.return_mean[0] >= 475


def test_a_real_expert_is_cloned_as_well_as_by_a_plain_loop(sweep, shared):
    path = shared / "stable-baselines" / "expert_pendulum.npz"
    assert sweep("dataset.env=Pendulum-v1", "eval.episodes=20", dataset=path, epochs=10).runs.return_mean.item() > -200
