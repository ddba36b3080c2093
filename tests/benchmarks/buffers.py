"""Sampling from full buffers of a million steps, beside rlox where it is installed (`pip install --no-deps rlox`).

python tests/benchmarks/buffers.py
"""

import itertools
import timeit
import tracemalloc

import numpy as np

import workbench as wb

STEPS, OBS_DIM, ACTION_DIM, EPISODE = 1_000_000, 17, 6, 200


def microseconds(calls, number=200, rounds=40):
    """The best time of each call, with the rounds interleaved so that all meet the same machine."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return np.min(times, axis=0) / number * 1e6


def filled(kind, *fields):
    """A full buffer, and the bytes that it holds."""
    tracemalloc.start()
    buffer = kind(STEPS, OBS_DIM, ACTION_DIM)
    buffer.extend(*fields)
    if kind is wb.SequenceReplayBuffer:
        buffer.sample_sequences(1, 32, 0, pad=True)  # makes its count of windows
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return buffer, size / sum(field.nbytes for field in fields)


def main():
    rng, seeds = np.random.default_rng(0), itertools.count()
    obs, following = rng.random((2, STEPS, OBS_DIM), np.float32)
    actions, rewards = rng.random((STEPS, ACTION_DIM), np.float32), rng.random(STEPS, np.float32)
    ends, never = np.arange(STEPS) % EPISODE == EPISODE - 1, np.zeros(STEPS, bool)
    replay, replay_memory = filled(wb.ContinuousReplayBuffer, obs, actions, rewards, following, ends)
    sequences, sequence_memory = filled(wb.SequenceReplayBuffer, obs, actions, rewards, following, ends, never)
    _, worst_memory = filled(wb.SequenceReplayBuffer, obs, actions, rewards, following, ~never, never)

    def push():
        sequences.push(obs[0], actions[0], 1.0, following[0], next(seeds) % EPISODE == 0, False)

    cases = {
        "256 transitions": [lambda: replay.sample(256, rng)],
        "64 windows of 32": [lambda: sequences.sample_sequences(64, 32, rng)],
        "a push": [push],
        "a push, then 64 windows of 32": [lambda: (push(), sequences.sample_sequences(64, 32, rng))],
    }
    try:
        import rlox
    except ImportError:
        print("rlox is not installed, so there is nothing to compare with.")
    else:
        their_replay = rlox.ReplayBuffer(STEPS, OBS_DIM, ACTION_DIM)
        their_sequences = rlox.SequenceReplayBuffer(STEPS, OBS_DIM, ACTION_DIM)
        for i, (reward, end) in enumerate(zip(rewards.tolist(), ends.tolist(), strict=True)):
            their_replay.push(obs[i], actions[i], reward, end, False, following[i])
            their_sequences.push(obs[i], following[i], actions[i], reward, end, False)

        def their_push():
            their_sequences.push(obs[0], following[0], actions[0], 1.0, next(seeds) % EPISODE == 0, False)

        theirs = [
            lambda: their_replay.sample(256, next(seeds)),
            lambda: their_sequences.sample_sequences(64, 32, next(seeds)),
            their_push,
            lambda: (their_push(), their_sequences.sample_sequences(64, 32, next(seeds))),
        ]
        for calls, call in zip(cases.values(), theirs, strict=True):
            calls.append(call)

    print("| | workbench (µs) | rlox (µs) | rlox / workbench |\n|---|--:|--:|--:|")
    for name, calls in cases.items():
        ours, *peer = microseconds(calls)
        print(f"| {name} | {ours:.1f} | " + (f"{peer[0]:.1f} | {peer[0] / ours:.2f} |" if peer else " | |"))
    print(f"\nMemory over the raw fields: transitions {replay_memory:.2f}×, sequences {sequence_memory:.2f}×,", end=" ")
    print(f"sequences where every episode has one step {worst_memory:.2f}×.")


if __name__ == "__main__":
    main()
