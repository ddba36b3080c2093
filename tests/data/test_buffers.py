import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

ENDINGS = st.sampled_from([(False, False)] * 4 + [(True, False), (False, True), (True, True)])
# Each item is what one `push` or one `extend` adds.
HISTORIES = st.lists(ENDINGS | st.lists(ENDINGS, max_size=40), min_size=1, max_size=12)


def step(number, terminated=False, truncated=False):
    """Every field tells which step it belongs to."""
    return [number, -number], [number + 0.5], number, [number + 1, 0], terminated, truncated


def replay(buffer, history, fields):
    """Add the history, yielding after each call the steps that the buffer should hold. They count from 1."""
    steps = []
    for item in history:
        new = [step(len(steps) + i + 1, *ending) for i, ending in enumerate(item if isinstance(item, list) else [item])]
        if isinstance(item, list):
            buffer.extend(*([each[field] for each in new] for field in range(fields)))
        else:
            buffer.push(*new[0][:fields])
        steps += new
        yield steps[-buffer.capacity :]


def naive_windows(steps, seq_len, pad):
    episodes = [[]]
    for _, _, number, _, terminated, truncated in steps:
        episodes[-1].append(number)
        if terminated or truncated:
            episodes.append([])
    full = {tuple(each[i : i + seq_len]) for each in episodes for i in range(len(each) - seq_len + 1)}
    return full | {(*each, *[0] * (seq_len - len(each))) for each in episodes if pad and 0 < len(each) < seq_len}


@given(st.integers(1, 20), HISTORIES)
def test_the_replay_buffer_holds_the_newest_steps(capacity, history):
    buffer = wb.ContinuousReplayBuffer(capacity, 2, 1)
    for held in replay(buffer, history, fields=5):
        columns = [getattr(buffer.contents(), name).tolist() for name in wb.ContinuousReplayTensors._fields]
        assert list(zip(*columns, strict=True)) == [each[:5] for each in held]
        if held:
            assert set(buffer.sample(400, 0).rewards) == {each[2] for each in held}


@given(st.integers(1, 20), HISTORIES, st.integers(1, 6), st.booleans())
def test_windows_are_those_of_a_naive_reference(capacity, history, seq_len, pad):
    buffer = wb.SequenceReplayBuffer(capacity, 2, 1)
    for held in replay(buffer, history, fields=6):
        assert len(buffer) == len(held)
        if not (expected := naive_windows(held, seq_len, pad)):
            with pytest.raises(ValueError, match="longest episode"):
                buffer.sample_sequences(1, seq_len, 0, pad)
            continue
        batch = buffer.sample_sequences(400, seq_len, 0, pad)
        assert set(map(tuple, batch.rewards.tolist())) == expected
        assert (batch.mask == (batch.rewards > 0)).all()
        by_number = {each[2]: each for each in held} | {0: ([0, 0], [0], 0, [0, 0], False, False)}
        fields = batch.observations, batch.actions, batch.rewards, batch.next_observations
        for each in zip(*(field[0].tolist() for field in (*fields, batch.terminated, batch.truncated)), strict=True):
            assert each == by_number[each[2]]


def test_windows_stay_right_over_many_laps_and_lengths():
    rng, buffer = np.random.default_rng(0), wb.SequenceReplayBuffer(16, 2, 1)
    for held in replay(buffer, [(bool(end), False) for end in rng.random(800) < 0.4], fields=6):
        seq_len = int(rng.integers(1, 7))
        rewards = buffer.sample_sequences(300, seq_len, rng, pad=True).rewards
        assert set(map(tuple, rewards.tolist())) == naive_windows(held, seq_len, pad=True)


@pytest.mark.parametrize("pad", [False, True])
def test_short_episodes_are_not_oversampled(pad):
    buffer = wb.SequenceReplayBuffer(24, 2, 1)
    endings = [(False, number in (9, 10, 13, 25)) for number in range(1, 30)]
    (held,) = replay(buffer, [endings], fields=6)
    counts = Counter(buffer.sample_sequences(60_000, 3, 0, pad).rewards[:, 0].tolist())
    assert list(counts.values()) == pytest.approx([60_000 / len(naive_windows(held, 3, pad))] * len(counts), rel=0.06)


def test_no_window_gives_the_longest_length():
    buffer = wb.SequenceReplayBuffer(6, 2, 1)
    list(replay(buffer, [[(number == 8, False) for number in range(1, 11)]], fields=6))
    with pytest.raises(ValueError, match=r"No window of 5 steps: .* has 4\."):
        buffer.sample_sequences(1, 5, 0)


def episodes(**options):
    ends = {"terminated": [0, 1, 0, 0, 0], "truncated": [0, 0, 0, 0, 1]}
    return wb.Episodes.from_arrays(np.arange(5), np.zeros(5), **{"rewards": np.arange(5)} | ends | options)


def test_a_time_limit_is_not_a_termination():
    batch = wb.ContinuousReplayBuffer.from_episodes(episodes(next_observations=[1, 9, 3, 4, 8])).contents()
    assert batch.dones.tolist() == [False, True, False, False, False]
    assert batch.next_observations.ravel().tolist() == [1, 9, 3, 4, 8]


def test_a_step_with_no_next_observation_is_kept_only_if_it_terminated():
    batch = wb.ContinuousReplayBuffer.from_episodes(episodes()).contents()
    assert batch.rewards.tolist() == [0, 1, 2, 3]
    assert batch.next_observations[[0, 2, 3], 0].tolist() == [1, 3, 4]
    windows = wb.SequenceReplayBuffer.from_episodes(wb.concat(episodes(), episodes())).sample_sequences(50, 2, 0)
    assert set(map(tuple, windows.rewards.tolist())) == {(0, 1), (2, 3)}


def test_from_episodes_says_what_is_missing():
    with pytest.raises(ValueError, match="needs rewards"):
        wb.ContinuousReplayBuffer.from_episodes(episodes(rewards=None))
    with pytest.raises(ValueError, match="needs episodes"):
        wb.SequenceReplayBuffer.from_episodes(episodes(terminated=None, truncated=None))
    with pytest.raises(ValueError, match="discrete"):
        wb.ContinuousReplayBuffer.from_episodes(wb.Episodes.from_arrays([0], [0], [0], [True]))


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [(0, [1, 2, 3], "observations: .* 2 flat values"), (2, np.nan, "rewards"), (4, 0.5, "dones"), (1, "x", "actions")],
)
def test_a_bad_push_changes_nothing(position, value, message):
    buffer, bad = wb.ContinuousReplayBuffer(1, 2, 1), list(step(2)[:5])
    buffer.push(*step(1)[:5])
    bad[position] = value
    with pytest.raises(ValueError, match=message):
        buffer.push(*bad)
    assert buffer.contents().observations.tolist() == [[1, -1]]


def test_a_seed_repeats_and_a_generator_moves_on():
    buffer, rng = wb.ContinuousReplayBuffer(100, 2, 1), np.random.default_rng(0)
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1, rng)
    list(replay(buffer, [[(False, False)] * 100], fields=5))
    first, second, seeded = (buffer.sample(8, each).rewards.tolist() for each in (rng, rng, 0))
    assert first == seeded != second


@pytest.mark.parametrize("duplicate", [copy.copy, lambda buffer: pickle.loads(pickle.dumps(buffer))])
def test_copies_and_samples_are_independent_of_later_pushes(duplicate):
    buffer = wb.SequenceReplayBuffer(1, 2, 1)
    buffer.push(*step(1))
    twin, batch = duplicate(buffer), buffer.sample_sequences(1, 1, 0)
    buffer.push(*step(2))
    assert twin.sample_sequences(1, 1, 0).rewards.item() == batch.rewards.item() == 1
