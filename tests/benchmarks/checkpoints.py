"""The share of a long run's time that goes to checkpoints: 32 seeds, and epochs of two updates. See docs/store.md."""

import tempfile
import time

import numpy as np

import workbench as wb
from workbench.runs.folder import RunWriter

EPOCHS = 5000


def main():
    spent, checkpoint = [], RunWriter.checkpoint

    def timed(writer, rows, state):
        start = time.perf_counter()
        checkpoint(writer, rows, state)
        spent.append((len(rows), start, time.perf_counter() - start))

    RunWriter.checkpoint = timed
    data = wb.Demonstrations(np.random.default_rng(0).normal(size=(128, 4)), np.arange(128) % 2)
    with tempfile.TemporaryDirectory() as folder:
        wb.sweep(dataset=data, seed=range(32), epochs=EPOCHS, val_fraction=0, workers=1, output_dir=folder)
    for half in np.array_split(np.array(spent), 2):
        epochs, starts, seconds = half.T
        print(f"epochs {epochs[0]:5.0f} to {epochs[-1]:5.0f}: {seconds.sum() / np.ptp(starts):.1%} of the time")


if __name__ == "__main__":
    main()
