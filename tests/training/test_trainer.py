import copy
import math
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import workbench as wb
from workbench.models.randomness import seeded


def trainer(**config):
    with seeded(0):
        policy = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Dropout(0.1), nn.Linear(16, 2))
    return wb.BcTrainer(wb.BcConfig(**config), policy)


@pytest.fixture
def pairs():
    obs = np.random.default_rng(0).normal(size=(100, 2))
    return wb.Demonstrations(obs, (obs[:, 0] > 0).astype(int))


def test_it_learns_and_counts(pairs):
    learner = trainer(learning_rate=0.02, batch_size=32)
    epochs = learner.fit(pairs)
    assert epochs.epoch.tolist() == list(range(1, 11))
    assert (learner.total_epochs, learner.total_steps) == (10, 40)
    assert epochs.accuracy.iloc[-1] > 0.95


def test_statistics_are_means_over_examples(pairs):
    policy = nn.Linear(2, 2)
    learner = wb.BcTrainer(wb.BcConfig(batch_size=99), policy, torch.optim.SGD(policy.parameters(), lr=0))
    obs, actions = pairs.batch(range(100))
    stats = learner.train_epoch(pairs)
    assert stats.loss == pytest.approx(nn.functional.cross_entropy(policy(obs), actions).item())
    assert stats.accuracy == pytest.approx((policy(obs).argmax(1) == actions).float().mean().item())


def test_each_epoch_shows_every_example_once_in_a_fresh_order(pairs):
    seen, learner = [], trainer(batch_size=100, epochs=2)
    learner.fit(pairs, lambda policy, obs: seen.append(obs[:, 0].tolist()) or policy(obs))
    assert sorted(seen[0]) == sorted(seen[1]) == sorted(pairs.obs[:, 0].tolist())
    assert seen[0] != seen[1]


def test_a_restored_trainer_goes_on_as_the_first_did(pairs):
    first, second, before = trainer(), trainer(seed=9), torch.get_rng_state()
    first.fit(pairs)
    state, twins = first.state_dict(), [copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    expected = first.fit(pairs)
    second.load_state_dict(state)
    assert all(other.fit(pairs).equals(expected) for other in [second, *twins])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_value_head_stays_untouched(pairs):
    heads = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 1)])
    before = copy.deepcopy(heads)
    wb.BcTrainer(wb.BcConfig(), heads).train_epoch(pairs, lambda policy, obs: policy[0](obs))
    assert [torch.equal(a.weight, b.weight) for a, b in zip(heads, before, strict=True)] == [False, True]


def test_continuous_actions_have_no_accuracy(pairs):
    stats = trainer().train_epoch(wb.Demonstrations(pairs.obs, pairs.obs))
    assert stats.loss > 0
    assert math.isnan(stats.accuracy)


@pytest.mark.parametrize("bad", [{"learning_rate": 0}, {"learning_rate": math.nan}, {"batch_size": 0}, {"epochs": 0}])
def test_bad_configs_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        wb.BcConfig(**bad)


def test_bad_epochs_are_refused_and_spare_the_weights(pairs):
    learner = trainer()
    with pytest.raises(ValueError, match="got 0"):
        learner.train_epoch(wb.Demonstrations(np.zeros((0, 2)), np.zeros(0, int)))
    with pytest.raises(ValueError, match="at least 6 logits, got 2"):
        learner.train_epoch(wb.Demonstrations([[0, 0]], [5]))
    with pytest.raises(FloatingPointError):
        learner.train_epoch(pairs, lambda policy, obs: policy(obs) * math.nan)
    assert all(parameter.isfinite().all() for parameter in learner.policy.parameters())
