import copy
import pickle

import numpy as np
import pytest
import torch

import workbench as wb


def test_a_batch_has_the_rows_asked_for_in_order():
    demos = wb.Demonstrations([1, 2, 3, 4, 5, 6], [0, 1, 2], obs_dim=2)
    obs, actions = demos.batch([2, 0, 2])
    assert (len(demos), demos.obs_dim, demos.is_empty) == (3, 2, False)
    assert (obs.tolist(), obs.dtype) == ([[5, 6], [1, 2], [5, 6]], torch.float32)
    assert (actions.tolist(), actions.dtype) == ([2, 0, 2], torch.int64)


def test_whole_floats_are_continuous_actions():
    _, actions = wb.Demonstrations([[1], [2]], [0.0, 1.0]).batch(torch.tensor([1]))
    assert (actions.tolist(), actions.dtype) == ([[1.0]], torch.float32)


def test_nothing_changes_it():
    obs = np.ones((2, 1), np.float32)
    demos = wb.Demonstrations(obs, [0, 1])
    obs += 1
    demos.batch([0, 1])[0].zero_()
    for each in (demos, copy.deepcopy(demos), pickle.loads(pickle.dumps(demos))):
        assert each.obs.tolist() == [[1], [1]]
        with pytest.raises(ValueError, match="read-only"):
            each.actions[0] = 1


def test_it_may_be_empty():
    demos = wb.Demonstrations([], [], obs_dim=3)
    assert demos.is_empty
    assert [tuple(tensor.shape) for tensor in demos.batch([])] == [(0, 3), (0,)]


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_is_refused(index):
    with pytest.raises(IndexError, match=f"{index} is outside 0..1"):
        wb.Demonstrations([[1], [2]], [0, 1]).batch([0, index])


@pytest.mark.parametrize(
    ("obs", "actions", "obs_dim", "message"),
    [
        ([], [], 0, "obs_dim .* got 0"),
        ([1, 2, 3], [0, 1], 2, "4 flat values, got .* 3 values"),
        ([[1, 2, 3], [4, 5, 6]], [0, 1, 2], 2, r"\(3, 2\).*\(2, 3\)"),
        ([[1], [np.nan]], [0, 1], None, "row 1, obs.*NaN"),
        ([[1], [1e39]], [0, 1], None, "row 1, obs.*1e\\+39"),
        ([[1], [2]], [0.5, np.inf], None, "row 1, actions.*inf"),
        ([[1], [2]], [0, -1], None, "row 1, .* got -1"),
        ([[1], [2, 3]], [0, 1], None, "differ in length"),
        ([1, 2], [0, 1], None, "Pass obs_dim"),
    ],
)
def test_bad_pairs_are_refused(obs, actions, obs_dim, message):
    with pytest.raises(ValueError, match=message):
        wb.Demonstrations(obs, actions, obs_dim)
