"""Learning from images, and acting on them."""

import json
import re
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from own_envs import Spot, towards_spot
from quietly import load_quietly
from torch import nn

import workbench as wb
from workbench.engines.pytorch.cameras import shifted
from workbench.models.encoder import Encoder, Keypoints

QUICK = {"workers": 1, "batch_size": 16, "optimizer": {"lr": 3e-3}, "eval": {"episodes": 0}}


def large_spot(render_mode=None):
    return Spot(32, render_mode)


def flat_encoder(shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 5), nn.BatchNorm1d(5))


@pytest.fixture(scope="module")
def spots():
    return wb.collect(Spot, towards_spot, episodes=20, raw=True)


@pytest.fixture(scope="module")
def cameras():
    """Two cameras of different sizes and a vector, all of which differ at every step."""
    generator = np.random.default_rng(0)
    parts = {"top": generator.integers(256, size=(40, 16, 18, 3), dtype=np.uint8), "joints": generator.random((40, 2))}
    parts["grid"] = generator.integers(5, size=(40, 6, 6, 2), dtype=np.uint8)
    return parts, wb.Episodes.from_arrays(parts, generator.random((40, 2)), episode_ids=np.arange(40) // 4)


def weights(run):
    policy = run.policy()
    return torch.cat([p.flatten() for module in (policy.network, policy.encoder) for p in module.parameters()])


def test_a_policy_finds_a_spot_that_only_the_camera_shows(sweep):
    data = wb.collect(large_spot, towards_spot, episodes=30, raw=True)
    results = sweep("model.shift=1", **QUICK | {"dataset": data, "epochs": 12, "eval": {"episodes": 8}})
    assert results.runs["engine"].item() == "compiled"
    assert results.runs["success_rate"].item() == 1
    policy = results[0].policy()
    assert policy.rollout().episode_return == 1
    assert wb.collect(large_spot, policy, episodes=2, seed=99).successes.all()


def test_a_flow_trains_on_four_draws_of_noise_for_each_image(sweep, spots):
    shapes = set()

    def loss(outputs, actions):
        shapes.add((outputs.requires_grad, outputs.shape[-2]))
        return (outputs - actions).square().mean(dim=-1)

    sweep("model.head=flow", **QUICK | {"dataset": spots, "algo.loss": wb.versioned(loss, 1), "batch_size": 2})
    assert {max(size for trains, size in shapes if trains == wanted) for wanted in (True, False)} == {8, 2}


def test_a_grid_of_small_numbers_is_enough_by_itself(sweep):
    def grid():
        env = Spot(6)
        return TransformObservation(env, lambda seen: seen["pixels"] // 200, env.observation_space["pixels"])

    data = wb.collect(grid, lambda pixels: towards_spot({"pixels": pixels}), episodes=30, raw=True)
    results = sweep("keep=best", **QUICK | {"dataset": data, "epochs": 6, "eval": {"episodes": 8}})
    assert (data.obs_dim, results.runs["success_rate"].item()) == (0, 1)


@pytest.mark.parametrize("keys", [["model.history=2"], ["model=gru", "model.seq_len=1"]])
def test_training_and_acting_show_the_network_the_same_inputs(sweep, cameras, keys):
    parts, data = cameras
    run = sweep(*keys, **QUICK | {"dataset": data, "val_fraction": 0.3})[0]
    policy, val = run.policy(), data.split(0.3, seed=0)[1]
    scaled = (policy.predict(val) - val.actions) / policy.scales.action_scale
    assert run.epochs[-1]["val_loss"] == pytest.approx(np.square(scaled).mean(), rel=1e-4)
    acted = [policy.act({name: values[step] for name, values in parts.items()}) for step in range(4)]
    np.testing.assert_allclose(acted, policy.predict(data)[:4], atol=1e-5)
    policy.reset()
    np.testing.assert_allclose(
        policy.act({name: each[::4] for name, each in parts.items()}), policy.predict(data)[::4], atol=1e-5
    )
    with pytest.raises(ValueError, match="has no grid"):
        policy.act({"top": parts["top"][0], "joints": parts["joints"][0]})
    with pytest.raises(ValueError, match=r"Expected the image top \(16 x 18 x 3\)"):
        policy.act({name: values[0] for name, values in parts.items()} | {"top": parts["top"][0, :9]})


def test_act_takes_the_keys_that_the_parts_have_in_the_file(sweep, cameras):
    parts, data = cameras
    policy, seen = sweep(**QUICK | {"dataset": data})[0].policy(), {name: each[0] for name, each in parts.items()}
    assert (
        policy.act({f"observation.{name}": each for name, each in seen.items()}).tolist() == policy.act(seen).tolist()
    )


def test_a_flow_encodes_once_however_many_steps_it_takes(sweep, spots):
    policy = sweep("model.head=flow", "model.chunk=2", **QUICK | {"dataset": spots})[0].policy()
    calls = []
    policy.encoder.register_forward_hook(lambda *_: calls.append(1))
    assert policy.act(Spot().reset(seed=0)[0]).shape == (2,)
    assert len(calls) == 1


def test_an_interrupted_run_with_shifts_ends_as_if_it_never_was(sweep, spots, interrupt):
    keys = QUICK | {"dataset": spots, "epochs": 3, "model": {"encoder": flat_encoder, "shift": 2}}
    whole = sweep(name="whole", **keys)[0]
    with interrupt(after=2) as epochs:
        sweep(**keys)
    assert torch.equal(weights(sweep(**keys)[0]), weights(whole))
    assert epochs == [1, 2, 3]
    assert not torch.equal(weights(sweep(**keys | {"model": {"encoder": flat_encoder}})[0]), weights(whole))
    with pytest.raises(ValueError, match="encoder=factory"):
        wb.load_policy(whole.path)


def test_every_layer_of_the_encoder_learns(sweep, cameras):
    keys = QUICK | {"dataset": cameras[1]}
    start, end = (sweep(**keys | {"optimizer": {"lr": lr}})[0].policy().encoder for lr in (1e-12, 1e-3))
    for (name, before), after in zip(start.named_parameters(), end.parameters(), strict=True):
        assert (before - after).abs().max() > 1e-4, name


def test_fine_tuning_starts_from_the_encoder_too(sweep, spots):
    first = sweep(**QUICK | {"dataset": spots})[0]
    keys = QUICK | {"dataset": spots.select(range(10)), "optimizer": {"lr": 1e-12}, "init_from": first, "seed": 1}
    np.testing.assert_allclose(sweep(**keys)[0].policy().predict(spots), first.policy().predict(spots), atol=1e-5)
    with pytest.raises(ValueError, match="doesn't fit the weights"):
        sweep(**keys, model={"encoder": flat_encoder})


def test_your_own_model_and_encoder_train_alone_and_say_why(sweep, spots):
    def frozen(shape):
        return nn.Sequential(nn.AvgPool2d(4))

    results = sweep(**QUICK | {"dataset": spots, "seed": [0, 1], "model": nn.Linear, "model.encoder": frozen})
    assert all("images" in run.info["alone"] for run in results)
    assert results[0].policy().network.in_features == 2 + 3 * 2 * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine": "compiled"}, "an image with a side below 16 needs torch"),
        ({"model.shift": 8}, "Keep it below 8"),
        ({"model.encoder": lambda shape: nn.Linear(99, 2)}, r"called with the shape \(3, 8, 8\)"),
    ],
)
def test_what_cant_work_with_images_is_refused(sweep, spots, keys, message):
    with pytest.raises(ValueError, match=message):
        sweep(dataset=spots, **keys)


def turned_spot():
    env = Spot()
    space = Box(0, 255, (3, 8, 8), np.uint8)
    return TransformObservation(env, lambda seen: seen["pixels"].transpose(2, 0, 1), space)


@pytest.mark.parametrize("env", [Spot, turned_spot])
@pytest.mark.parametrize("keys", [{"algo": "iql"}, {"algo": "dagger", "algo.expert": lambda flat: [0.5, 0.5]}])
def test_an_algorithm_with_no_encoder_reads_the_pixels_as_the_env_gives_them(sweep, env, keys, capsys):
    data = wb.collect(env, lambda flat: [flat.argmax() / 200, 0], episodes=10)
    policy = sweep(dataset=data, epochs=2, steps_per_epoch=5, **keys)[0].policy()
    assert "as a vector of its pixels" in capsys.readouterr().err
    first, _ = env().reset(seed=0)
    np.testing.assert_allclose(policy.act(first), policy.predict(data)[0], atol=1e-5)


def test_without_images_a_shift_is_left_out(sweep, spots):
    results = sweep("model.shift=0,2", **QUICK | {"dataset": load_quietly(spots, observations=["position"])})
    assert [run.config["model"]["shift"] for run in results] == [0]


def test_frames_count_towards_the_most_that_is_copied_into_a_sweep(sweep, spots, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.sweeps.command.MOST_BYTES", spots.images["pixels"].nbytes)
    sweep(**QUICK | {"dataset": spots})
    assert not list(tmp_path.rglob("*.npz"))


def test_a_shift_moves_a_history_as_one_and_repeats_the_edge():
    frame = np.arange(9).reshape(3, 3, 1) * [1, 10]
    moved = shifted(np.stack([[frame, frame]] * 2), np.array([[1, -1], [0, 0]]))
    assert moved[0, 0, :, :, 0].tolist() == [[3, 3, 4], [6, 6, 7], [6, 6, 7]]
    np.testing.assert_array_equal(moved[0, 1, :, :, 1], 10 * moved[0, 0, :, :, 0])
    np.testing.assert_array_equal(moved[1, 0], frame)


def test_a_keypoint_is_where_its_channel_peaks():
    maps = torch.zeros(1, 1, 3, 5)
    maps[0, 0, 2, 1] = 30
    assert Keypoints()(maps)[0].tolist() == pytest.approx([1, -0.5, 2])


@pytest.mark.onnx
@pytest.mark.parametrize("names", [["top", "joints", "grid"], ["top"]])
def test_the_onnx_export_takes_uint8_frames(sweep, cameras, tmp_path, names):
    runtime = pytest.importorskip("onnxruntime")
    (parts, data), looks_back = cameras, len(names) > 1
    keys = ["model.history=2", "model.head=flow", "model.flow_steps=2"] if looks_back else []
    data = load_quietly(data, observations=names)
    policy = sweep(*keys, **QUICK | {"dataset": data})[0].policy()
    session = runtime.InferenceSession(policy.export(tmp_path / "policy.onnx"))
    inputs, expected = {"top": parts["top"][:5]}, policy.predict(data)
    if looks_back:  # the third step of each episode
        parts = {name: values.reshape(10, 4, *values.shape[1:])[:, :3] for name, values in parts.items()}
        noise = np.random.default_rng(0).standard_normal((40, 2), np.float32)[2::4]
        inputs = {"observation": np.float32(parts.pop("joints")), **parts, "noise": noise}
    np.testing.assert_allclose(session.run(None, inputs)[0], expected[2::4] if looks_back else expected[:5], atol=1e-4)


@pytest.mark.onnx
@pytest.mark.parametrize("history", [1, 3])
def test_the_manuals_loop_plays_a_camera_too(sweep, cameras, tmp_path, history):
    runtime, (parts, data) = pytest.importorskip("onnxruntime"), cameras
    data = load_quietly(data, observations=["top", "joints"])
    policy = sweep(f"model.history={history}", **QUICK | {"dataset": data})[0].policy()
    manual = (Path(__file__).parents[2] / "docs/policies.md").read_text("utf-8")
    loop, played = re.search(r"This loop plays.*?```python\n(.*?)```", manual, re.S)[1], []
    loop = loop.replace("np.float32)})", 'np.float32), "top": frames[len(played)]})').replace("range(200)", "range(4)")
    env = SimpleNamespace(step=lambda action: (played.append(action), parts["joints"][len(played)])[1:])
    names = {"json": json, "deque": deque, "np": np, "env": env, "frames": parts["top"], "played": played}
    session = runtime.InferenceSession(policy.export(tmp_path / "policy.onnx"))
    exec(loop, names | {"session": session, "observation": parts["joints"][0]})
    np.testing.assert_allclose(played, policy.predict(data)[:4], atol=1e-4)


def test_an_encoder_is_not_built_again_for_each_epoch(sweep, spots, monkeypatch):
    built, build = [], Encoder.__init__
    monkeypatch.setattr(Encoder, "__init__", lambda *arguments: built.append(build(*arguments)))
    sweep(dataset=spots, epochs=5, steps_per_epoch=1, workers=1)
    assert 0 < len(built) < 5
