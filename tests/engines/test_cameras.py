"""The compiled engine trains the built-in encoder as torch does."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file

import workbench as wb

KEYS = {"epochs": 2, "batch_size": 7, "workers": 1, "eval": {"episodes": 0}, "val_fraction": 0.3}


def recording(*cameras, discrete=False):
    generator = np.random.default_rng(0)
    parts = {f"camera{n}": generator.integers(256, size=(40, *each), dtype=np.uint8) for n, each in enumerate(cameras)}
    parts |= {} if discrete else {"joints": generator.random((40, 2))}
    actions = generator.integers(3, size=40) if discrete else generator.random((40, 2))
    return wb.Episodes.from_arrays(parts, actions, episode_ids=np.arange(40) // 4)


def weights(results):
    return load_file(results[0].path / "policy.safetensors")


@pytest.mark.parametrize(
    ("cameras", "keys"),
    [
        ([(16, 16, 3)], "model.encoder_lr=0.02"),
        ([(17, 23, 1), (33, 40, 3)], "model.history=2 model.shift=3 model.head=flow model.chunk=2"),
        ([(96, 128, 3)], "model.shift=5 optimizer.max_grad_norm=0.01"),
        ([(259, 130, 4)], "model.hidden=[]"),
    ],
)
def test_the_engines_agree(sweep, cameras, keys):
    """Unlike Adam, SGD shows a gradient that is wrong by a factor."""
    keys, data = [*keys.split(), "optimizer=sgd", "optimizer.lr=0.05"], recording(*cameras, discrete="[]" in keys)
    ours, theirs = (sweep(*keys, **KEYS, dataset=data, engine=name, name=name) for name in ("compiled", "torch"))
    torch.testing.assert_close(weights(ours), weights(theirs), atol=1e-5, rtol=0)
    columns = ["loss", "val_loss", "val_error"]
    pd.testing.assert_frame_equal(ours.epochs[columns], theirs.epochs[columns], atol=1e-5)


@pytest.mark.parametrize(("first", "second"), [("compiled", "torch"), ("torch", "compiled")])
def test_each_engine_resumes_the_others_run(sweep, interrupt, first, second):
    keys = KEYS | {"dataset": recording((16, 20, 3)), "optimizer": "sgd", "optimizer.momentum": 0.9, "model.shift": 1}
    whole = sweep(**keys, name="whole")
    with interrupt(after=1) as epochs:
        sweep(**keys, engine=first)
    resumed = sweep(**keys, engine=second)
    assert epochs == [1, 2]
    torch.testing.assert_close(weights(resumed), weights(whole), atol=1e-5, rtol=0)


def test_the_weights_dont_depend_on_the_number_of_threads(sweep):
    keys = KEYS | {"dataset": recording((96, 96, 3))}
    one, two = (sweep(**keys | {"workers": count}, name=f"on{count}") for count in (1, 2))
    torch.testing.assert_close(weights(one), weights(two), atol=0, rtol=0)
