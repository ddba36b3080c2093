import pickle

import numpy as np
import pytest
import torch

import workbench as wb

TRANSITIONS = {"observations": range(6), "actions": [0.5, 1.5], "rewards": [1, 2], "next_observations": range(6, 12)}
TRANSITIONS |= {"dones": [False, True], "obs_dim": 3, "action_dim": 1}
WINDOWS = {"observations": range(12), "next_observations": range(12), "actions": range(6), "rewards": range(6)}
WINDOWS |= {"terminated": [0, 0, 1, 0, 0, 0], "truncated": [0] * 6}
WINDOWS |= {"obs_dim": 2, "act_dim": 1, "batch_size": 2, "seq_len": 3}


def test_flat_transitions_are_row_major():
    batch = pickle.loads(pickle.dumps(wb.ContinuousReplayBatch(**TRANSITIONS)))
    tensors = batch.to_tensors()
    assert repr(batch) == "ContinuousReplayBatch(len=2, obs_dim=3, action_dim=1)"
    assert [each.tolist() for each in tensors] == [
        [[0, 1, 2], [3, 4, 5]],
        [[0.5], [1.5]],
        [1, 2],
        [[6, 7, 8], [9, 10, 11]],
        [0, 1],
    ]
    assert {each.dtype for each in tensors} == {torch.float32}


def test_flat_windows_are_row_major_and_unmasked():
    batch = wb.SequenceBatch(**WINDOWS)
    assert (len(batch), batch.batch_size, batch.seq_len, batch.obs_dim, batch.act_dim) == (2, 2, 3, 2, 1)
    assert batch.observations[1, 0].tolist() == [6, 7]
    assert batch.to_tensors().terminated.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert batch.mask.all()


def test_tensors_do_not_share_the_batchs_memory():
    batch = wb.ContinuousReplayBatch(**TRANSITIONS)
    batch.to_tensors().rewards.zero_()
    assert batch.rewards.tolist() == [1, 2]


def test_a_batch_may_be_empty():
    batch = wb.ContinuousReplayBatch([], [], [], [], [], 3, 2)
    assert batch.is_empty
    assert batch.to_tensors().actions.shape == (0, 2)


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (wb.ContinuousReplayBatch, TRANSITIONS | {"actions": [1, 2, 3]}, "actions: .* 2 flat values, got .* 3 values"),
        (wb.ContinuousReplayBatch, TRANSITIONS | {"dones": [0, 0.5]}, "row 1, dones: .* got 0.5"),
        (wb.ContinuousReplayBatch, TRANSITIONS | {"rewards": [np.nan, 1]}, "row 0, rewards"),
        (wb.SequenceBatch, WINDOWS | {"rewards": np.zeros((3, 2))}, r"\(2, 3\) .* got shape \(3, 2\)"),
        (wb.SequenceBatch, WINDOWS | {"seq_len": 0}, "seq_len .* got 0"),
        (wb.SequenceBatch, WINDOWS | {"mask": [1]}, "mask: "),
    ],
)
def test_a_wrong_field_is_named(kind, fields, message):
    with pytest.raises(ValueError, match=message):
        kind(**fields)
