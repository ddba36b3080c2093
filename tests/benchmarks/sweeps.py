"""The reference sweep beside a plain PyTorch loop and d3rlpy, and at ten times its size. See docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import peers
import psutil

import workbench as wb

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "stable-baselines" / "expert_cartpole.npz"
GRID = ["batch_size=32,64,256", "optimizer=adam,sgd,rmsprop", "dataset=file", "dataset.env=CartPole-v1"]
BARE = ["val_fraction=0", "eval.episodes=0"]


def command(label, *overrides):
    """The seconds of the whole command, and the peak of its processes' summed resident memory."""
    with tempfile.TemporaryDirectory() as folder:
        start, peak = time.perf_counter(), 0
        argv = [sys.executable, "-m", "workbench", "train", "-m", *GRID, *overrides]
        process = psutil.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        seconds = time.perf_counter() - start
        if not list(Path(folder).glob("outputs/*/curves.png")):
            sys.exit(process.stderr.read())
    print(f"{label:32} {seconds:7.1f} s {peak / 2**30:5.2f} GB", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d3rlpy", metavar="PYTHON", help="an interpreter that has d3rlpy")
    parser.add_argument("--peer-seeds", type=int, default=5, help="time the peers on fewer seeds, and scale up to 5")
    parser.add_argument("--peer-threads", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--scale", action="store_true", help="also ten times the data, and ten times the runs")
    parser.add_argument("--gpu", action="store_true", help="also 1,008 runs on the GPU")
    args = parser.parse_args()
    data, file, epochs = wb.load_dataset(DATA, env="CartPole-v1"), f"dataset.path='{DATA}'", f"epochs={args.epochs}"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = command("reference sweep", file, epochs, "seed=range(5)", *BARE)
        ratio = command("with validation and rollouts", file, epochs, "seed=range(5)") / ours
        print(f"{'':32} {ratio:7.2f} x the reference")
        for function, python in (("plain_sweep", sys.executable), ("d3rlpy_sweep", args.d3rlpy)):
            if python:
                settings = {"seeds": args.peer_seeds, "epochs": args.epochs, "threads": args.peer_threads}
                seconds = peers.ask(python, function, data, folder, **settings)["seconds"] * 5 / args.peer_seeds
                print(f"{function:32} {seconds:7.1f} s {seconds / ours:5.1f} x the reference", flush=True)
        if args.scale:
            wb.concat([data] * 10).save(folder / "large.npz")
            command("ten times the data", f"dataset.path='{folder / 'large.npz'}'", epochs, "seed=range(5)", *BARE)
            command("ten times the runs", file, epochs, "seed=range(50)", *BARE)
        if args.gpu:
            command("1,008 runs on the GPU", file, epochs, "seed=range(112)", "device=cuda", *BARE)


if __name__ == "__main__":
    main()
