"""The memory of a sweep on ten times Push-T's frames, and an epoch beside a plain loop's. See docs/images.md."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

PUSHT = Path(__file__).resolve().parents[3] / "shared" / "data" / "pusht" / "pusht_cchi_v7_replay.zarr"
PARTS = {"pixels": "img", "agent_pos": "state[0:2]"}


def write_copies(source, path, copies):
    """Push-T so many times over, as Zarr. Each copy has its number in a corner, so that no two are the same."""
    import zarr

    theirs, ours = zarr.open(source, mode="r"), zarr.open_group(path, mode="w")
    steps, *shape = theirs["data/img"].shape
    for name in ("data/state", "data/action"):
        ours[name] = np.tile(theirs[name][:], (copies, 1))
    ours["meta/episode_ends"] = np.concatenate([theirs["meta/episode_ends"][:] + n * steps for n in range(copies)])
    frames = ours.create_array("data/img", shape=(copies * steps, *shape), chunks=(570, *shape), dtype=np.uint8)
    for start in range(0, steps, 570):
        block = theirs["data/img"][start : start + 570].astype(np.uint8)
        for copy in range(copies):
            block[:, 0, 0, 0] = copy
            frames[copy * steps + start : copy * steps + start + len(block)] = block


def memory(args):
    """The most that a sweep's processes hold together, from decoding to validation."""
    with tempfile.TemporaryDirectory() as folder:
        write_copies(args.data, f"{folder}/copies.zarr", args.copies)
        keys = ["dataset=file", f"dataset.path={folder}/copies.zarr", f"output_dir={folder}", "model.shift=3"]
        keys += ["dataset.observations={pixels: img, agent_pos: 'state[0:2]'}", "model.head=flow", "model.chunk=8"]
        keys += ["seed=0,1", "workers=2", "epochs=1", f"steps_per_epoch={args.updates}", "val_fraction=0.02"]
        command = [sys.executable, "-m", "workbench", "train", "-m", *keys]
        sweep = psutil.Popen(command, env=os.environ | {"WORKBENCH_CACHE": folder}, stdout=subprocess.DEVNULL)
        most, largest, processes = 0, 0, 0
        while sweep.poll() is None:
            try:
                sizes = [each.memory_info().rss for each in (sweep, *sweep.children(recursive=True))]
            except psutil.NoSuchProcess:
                continue
            most, largest, processes = max(most, sum(sizes)), max(largest, *sizes), max(processes, len(sizes))
            time.sleep(0.02)
        if sweep.returncode:
            sys.exit("The sweep failed.")
        cached = sum(path.stat().st_size for path in Path(folder, "images").iterdir())
    print(f"{cached / 1e9:.2f} GB of frames; {processes} processes")
    print(f"resident at most: {most / 1e9:.2f} GB together, and {largest / 1e9:.2f} GB in one")


def plain_loop(data, policy, updates, draws, batch_size=64, chunk=8, shift=3):
    """The seconds that the same network takes with all frames in memory, torch's Adam and the same shifts.

    Each image gets `draws` of the flow's noise.
    """
    import torch

    encoder, network, head = policy.encoder.train(), policy.network.train(), policy.signature.make_head()
    optimizer = torch.optim.Adam([*encoder.parameters(), *network.parameters()], 3e-4)
    frames = np.pad(data.images["pixels"][:], [(0, 0), (shift, shift), (shift, shift), (0, 0)], mode="edge")
    positions = torch.tensor(policy.scales.observations(data.observations))
    actions, generator = torch.tensor(policy.scales.actions(data.actions)), np.random.default_rng(0)
    last = np.repeat(data.lengths.cumsum() - 1, data.lengths)
    start = time.perf_counter()
    for _ in range(updates):
        rows, corners = (
            generator.integers(len(data), size=batch_size),
            generator.integers(2 * shift + 1, size=(batch_size, 2)),
        )
        crops = np.stack([frames[row, y : y + 96, x : x + 96] for row, (y, x) in zip(rows, corners, strict=True)])
        inputs = torch.cat([positions[rows], encoder([torch.from_numpy(crops)])], dim=1)
        planned = actions[np.minimum(rows[:, None] + np.arange(chunk), last[rows, None])].flatten(1)
        noise = torch.from_numpy(head.training_noise(generator, draws * batch_size))
        inputs, targets = head.training_pair(inputs.repeat(draws, 1), planned.repeat(draws, 1), noise)
        loss = head.loss(network(inputs), targets).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return time.perf_counter() - start


def epoch(args):
    """They take turns on one thread, so that all meet the same load."""
    import torch

    import workbench as wb
    from workbench.engines.engine import DRAWS_PER_IMAGE

    torch.set_num_threads(1)
    data, ours, theirs = wb.load_dataset(args.data, observations=PARTS), [], {DRAWS_PER_IMAGE: [], 1: []}
    keys = ["model.head=flow", "model.chunk=8", "model.shift=3", "model.hidden=[256,256,256]", "model.activation=relu"]
    keys += ["epochs=1", f"steps_per_epoch={args.updates}", "val_fraction=0", "workers=1"]
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(args.rounds):
            run = wb.sweep(*keys, dataset=data, seed=seed, output_dir=folder)[0]
            ours.append(run.epochs[0]["seconds"])
            for draws, seconds in theirs.items():
                seconds.append(plain_loop(data, run.policy(), args.updates, draws))
    for name, seconds in {"workbench": ours, **{f"plain loop, {n} draws": each for n, each in theirs.items()}}.items():
        times = ", ".join(f"{1000 * each / args.updates:.1f}" for each in seconds)
        print(f"{name}: {times} ms an update, a median of {np.median(np.divide(seconds, ours)):.2f} times ours")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["memory", "epoch"])
    parser.add_argument("--data", default=PUSHT)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--updates", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    {"memory": memory, "epoch": epoch}[arguments.benchmark](arguments)
