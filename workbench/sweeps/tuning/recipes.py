"""Where a tuning starts: settings that are known to work, chosen by what can be measured of the data."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.config.metrics import Grade
from workbench.data.arrays import counted
from workbench.data.episodes import Episodes
from workbench.data.scales import fit_scales

DISAGREEING, SMOOTH = 0.3, 0.3  # limits on `Traits.disagreement` and `Traits.roughness`
TARGETS = 0.9  # actions of which a linear map of the observation explains this share are taken for target positions
FEW_EPISODES, FEW_STEPS = 50, 10_000
QUERIES, NEIGHBOURS, MOST_COLUMNS = 300, 25_000, 128  # these bound the time that measuring takes
NEARBY_STEPS = 20  # rows this close in time are the same visit to a state
WIDTHS = ((256, 256, 256), (256, 256), (128, 128), (64, 64))
PASSES, FEWEST_UPDATES, MOST_UPDATES = 400, 10_000, 300_000

CLONING = {
    "batch_size": 128,
    "model.activation": "relu",
    "optimizer": "adamw",
    "optimizer.lr": 2e-3,
    "optimizer.schedule": "cosine",
    "optimizer.warmup": 0.01,
}
REGULARISED = {"model.input_noise": 0.03, "optimizer.weight_decay": 0.15}
CHUNKS = {"model.chunk": 8, "model.execute": 4, "model.history": 2}
FASTER = {"model.chunk": 4, "model.execute": 2, "model.stride": 2}
OFFLINE_RL = (
    {"algo": "iql", "optimizer.lr": 1e-3, "algo.tau": 0.01},
    {"algo": "rebrac", "algo.tau": 0.01},
    {"algo": "cql"},
    {"algo": "td3bc", "optimizer.lr": 1e-3},
)


@dataclass(frozen=True)
class Recipe:
    reason: str  # completes "It was tried because ..."
    keys: Mapping[str, object]
    widths: tuple[tuple[int, ...], ...] = ()  # for `model.hidden`, which gets the first that the time allows
    # The lowest grade of evidence that can judge it. The validation error judges only a copy of all the data, and only
    # rollouts show that it is safe to move faster than the demonstrator.
    evidence: Grade = Grade.IMITATION


@dataclass(frozen=True)
class Traits:
    """What the recipes go by."""

    findings: Mapping[str, str]  # the problem of each kind that `Episodes.check` found
    disagreement: float  # 0 if the observation decides the action, and about 1 if it says nothing
    roughness: float  # 0 if each action repeats the last, and about 1 if it is unrelated
    linearity: float = 0.0  # the share of the actions' variance that a linear map of the observation explains

    @staticmethod
    def of(data: Episodes) -> "Traits":
        findings = {finding.kind: finding.problem for finding in data.check()}
        stride = math.ceil(len(data) / NEIGHBOURS)
        rows = np.arange(0, len(data) - 1, stride)
        if len(rows) < 2 * NEARBY_STEPS + 2:
            return Traits(findings, 0.0, 1.0)
        actions, following = (_numbers(data, data.actions[each]) for each in (rows, rows + 1))
        scale = actions.std(axis=0) + 1e-12
        actions, following = (actions - actions.mean(axis=0)) / scale, (following - actions.mean(axis=0)) / scale
        roughness = _share_left(actions, following, actions) if data.num_episodes else 1.0
        if data.images:  # which may hold what the other parts lack
            return Traits(findings, 0.0, roughness)
        points = fit_scales(data, None, squashed=False).observations(data.observations[rows])
        points = points[:, :: math.ceil(points.shape[1] / MOST_COLUMNS)]
        residuals = _residuals(points, actions)
        return Traits(findings, disagreement(points, residuals), roughness, 1 - float(np.square(residuals).mean()))


def disagreement(points: np.ndarray, residuals: np.ndarray) -> float:
    """How much the actions' residuals differ between two visits to nearly the same point, as a share of their variance.

    They are what a linear fit leaves, since a target position near the arm's own would pass for agreement.
    """
    if np.square(residuals).mean() < 1e-4:  # the fit is exact, and only rounding is left
        return 0.0
    queries = np.arange(0, len(points), math.ceil(len(points) / QUERIES))
    distances = np.square(points).sum(axis=1) - 2 * points[queries] @ points.T
    distances[np.abs(queries[:, None] - np.arange(len(points))) <= NEARBY_STEPS] = np.inf
    return _share_left(residuals[queries], residuals[distances.argmin(axis=1)], residuals)


def _residuals(points: np.ndarray, actions: np.ndarray) -> np.ndarray:
    inputs = np.column_stack([points, np.ones(len(points))])
    return actions - inputs @ np.linalg.lstsq(inputs, actions, rcond=None)[0]


def _share_left(first: np.ndarray, second: np.ndarray, centred: np.ndarray) -> float:
    """The squared distance between pairs of rows, over that between unrelated rows of `centred`."""
    return float(np.square(first - second).mean() / (2 * np.square(centred).mean() or 1))


def _numbers(data: Episodes, actions: np.ndarray) -> np.ndarray:
    """[rows, values]. A class becomes a random code, so that all classes are about equally far apart."""
    if data.action_kind == "continuous":
        return actions.astype(np.float64)
    codes = np.random.default_rng(0).standard_normal((int(data.actions.max()) + 1, 4))
    return codes[actions].reshape(len(actions), -1)


def choose_recipes(data: Episodes, traits: Traits, offline_algo: str | None) -> list[Recipe]:
    """The likeliest first. The planner refuses those whose needs the data doesn't meet, such as CQL for torques.

    `offline_algo` is the user's choice of algorithm, if that learns from rewards.
    """
    widths = WIDTHS if len(data) >= FEW_STEPS or data.images else WIDTHS[2:]
    plain = widths[-3:]
    defaults = Recipe("the default settings are the baseline", {})
    if offline_algo:
        known = [keys for keys in OFFLINE_RL if keys["algo"] == offline_algo]
        own = {key: value for keys in known for key, value in keys.items() if key != "algo"}
        return [Recipe("you chose this algorithm", own, plain), defaults]
    cloning = CLONING | _for_cameras(data)
    varied, offline = (
        list(_for_varied_actions(data, traits, cloning, widths)),
        list(_for_poor_data(data, traits, plain)),
    )
    # Jerky actions that the observation doesn't explain come from exploring, and smooth ones from people.
    is_exploring = traits.disagreement > DISAGREEING and traits.roughness > SMOOTH
    clones = [Recipe("plain cloning suits good demonstrations", cloning, plain)]
    if 0 < data.num_episodes < FEW_EPISODES or len(data) < FEW_STEPS:
        amount = counted(data.num_episodes, "episode") if data.num_episodes else counted(len(data), "step")
        clones.insert(0, Recipe(f"a network can learn {amount} by heart", cloning | _regularised(data), plain))
    if "class_imbalance" in traits.findings:
        balanced = cloning | {"algo.class_weight": "balanced"}
        clones.append(Recipe("one action is far commoner than the others", balanced, plain, Grade.ESTIMATED))
    if is_exploring:
        return [*offline, *clones, *varied, defaults]
    return [*varied, *clones, *offline, defaults]


def _for_cameras(data: Episodes) -> dict[str, object]:
    if not data.images:
        return {}
    side = min(min(frames.shape[1:3]) for frames in data.images.values())
    return {"batch_size": 64, "model.shift": round(side / 32) if side >= 32 else 0}  # a small grid is never shifted


def _regularised(data: Episodes) -> dict[str, object]:
    return {key: value for key, value in REGULARISED.items() if data.obs_dim or key != "model.input_noise"}


def _for_varied_actions(
    data: Episodes, traits: Traits, cloning: dict[str, object], widths: tuple[tuple[int, ...], ...]
) -> Iterator[Recipe]:
    """Squared error on one action stalls at a pause, and averages two good ways into a bad one."""
    is_smooth, disagrees = traits.roughness < SMOOTH, traits.disagreement > DISAGREEING
    share = min(traits.disagreement, 1) * (1 - traits.linearity)
    differ = "differ slightly in nearly the same state"
    if share >= 0.05:
        differ = f"differ in nearly the same state (by {share:.0%} of their variance)"
    different = f"the actions {differ}"
    if "long_pauses" in traits.findings or (is_smooth and (disagrees or data.images)):
        smooth = f"the actions are smooth, and {'the policy sees through cameras' if data.images else differ}"
        reason = "the demonstrator pauses" if "long_pauses" in traits.findings else smooth
        chunks = cloning | ({"model.chunk": 8} if data.images else CHUNKS | REGULARISED)
        drawn = {"model.head": "flow"} if data.action_kind == "continuous" else {"model.sample": True}
        if traits.linearity > TARGETS and data.action_kind == "continuous":
            faster = f"{reason}. The actions also look like target positions, of which some can be skipped"
            yield Recipe(faster, chunks | drawn | FASTER, widths, Grade.MEASURED)
        yield Recipe(reason, chunks | drawn, widths)
        yield Recipe(reason, chunks, widths[-3:])
    elif disagrees:
        yield Recipe(different, cloning | {"model.head": "gmm"}, widths[-3:])
        yield Recipe(different, cloning | {"model.head": "flow"}, widths)
    if disagrees:
        yield Recipe(f"{different}, as when a velocity is hidden", cloning | {"model.history": 2}, widths[-3:])


def _for_poor_data(data: Episodes, traits: Traits, widths: tuple[tuple[int, ...], ...]) -> Iterator[Recipe]:
    if data.rewards is None or "constant_rewards" in traits.findings:
        return
    if "varied_returns" in traits.findings:
        reason = "the data has rewards, and some episodes return far more than others"
    elif traits.disagreement > DISAGREEING:
        reason = "the data has rewards, and tries different actions in nearly the same state"
    else:
        return
    if not data.images:  # the critics have no encoder
        yield from (Recipe(reason, keys, widths, Grade.ESTIMATED) for keys in OFFLINE_RL)
    if data.num_episodes >= 4 and np.ptp(data.returns):
        fraction = 0.1 if data.num_episodes >= FEW_EPISODES else 0.5
        top = CLONING | _for_cameras(data) | {"dataset.top_fraction": fraction}
        yield Recipe(reason, top, widths, Grade.ESTIMATED)


def useful_updates(data: Episodes) -> int:
    """The full length of a run, if the time allows: more data takes more updates to learn."""
    return int(np.clip(PASSES * len(data) / 128, FEWEST_UPDATES, MOST_UPDATES))
