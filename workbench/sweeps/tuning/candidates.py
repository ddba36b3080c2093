"""What a tuning may try: the recipes with the user's keys laid over them, and variations of those."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from workbench.analysis.contest import MIN_SEEDS
from workbench.analysis.shortlist import KIND_KEYS
from workbench.config.memory import available_memory
from workbench.config.metrics import Grade
from workbench.config.ranges import Interval, Range
from workbench.config.run import flatten
from workbench.evaluation.metrics import default_metric, describe
from workbench.store.tunings import Candidate, Keys
from workbench.sweeps.cost import check_memory
from workbench.sweeps.hydra.grammar import literal
from workbench.sweeps.hydra.search import SearchSpace, bare
from workbench.sweeps.plan import PlannedRun, Planner
from workbench.sweeps.tuning.recipes import Recipe, Traits, choose_recipes
from workbench.sweeps.tuning.sampler import propose, within

ENOUGH_UPDATES = 15_000  # a narrower network does better than one that has no time for this many
UPDATES_PER_EPOCH = (100, 500)  # the fewest and the most
FEWEST_EPOCHS = 20  # in a run of full length, so that a short run is at least one epoch
HELD_OUT_STEPS, HELD_OUT_FRAMES = 20_000, 1000  # more would only slow each epoch's validation
TRIES, CHECKED_VALUES = 20, 16
# A recipe's value for each of these keys suits only its own value for the other.
GOES_WITH = {
    "optimizer.lr": "optimizer",
    "optimizer.weight_decay": "optimizer",
    "model.execute": "model.chunk",
    "model.stride": "model.chunk",
    "model.history": "model",
    "steps_per_epoch": "epochs",
}


class Start(NamedTuple):
    """A recipe, as it is tried."""

    keys: Keys
    branch: int
    reason: str


class Candidates:
    """Creating it checks the user's keys against the data, so that a mistake is found before anything trains."""

    def __init__(self, space: SearchSpace, planner: Planner) -> None:
        self.space = space
        self._planned = functools.cache(lambda keys: planner.check(space.config(dict(keys))))
        self._bases = [self.planned(self._with_searched(branch)) for branch in space.branches]
        self._users_keys = [space.users_keys(branch) for branch in space.branches]
        self.base = self._bases[0]
        if self.base.config.rerun:
            raise ValueError('Tuning reuses its runs, so leave out rerun. To start afresh, use "name=second".')
        asked, limit = space.seeds, self.base.config.max_seeds
        self.seeds = [*asked, *(max(asked, default=-1) + 1 + step for step in range(MIN_SEEDS - len(asked)))]
        if limit and limit < len(self.seeds):
            raise ValueError(f"max_seeds={limit} is below the {len(self.seeds)} seeds that finalists get. Raise it.")
        keys, evaluators = self.base.config.eval, {each.name for each in self.base.evaluators.values()}
        measured = {"return_mean": "rollouts" in evaluators, "estimate": "estimate" in evaluators}
        measured["val_error"] = self.base.info.data.val_steps > 0
        if not (metric := default_metric([name for name in measured if measured[name]])):
            raise ValueError(
                "There is nothing to tune by: no rollouts, no estimate and no held-out steps. Name an env, as in "
                '"dataset.env=CartPole-v1", or hold some data out with "val_fraction=0.1".'
            )
        self.default_metric = metric
        self.metric = describe(self.base.config.objective or metric, keys.metrics or (), keys.better)
        self._traits = Traits.of(self.base.data)
        self._check_users_keys()

    def planned(self, keys: Keys) -> PlannedRun:
        return self._planned(tuple(keys.items()))

    def is_users(self, key: str) -> bool:
        return any(key in keys for keys in self._users_keys)

    def update_seconds(self, keys: Keys) -> float:
        """What `Cost` predicts for one update."""
        run = self.planned(keys)
        return run.cost.seconds(1) / run.config.epochs / self.updates_per_epoch(keys)

    def updates_per_epoch(self, keys: Keys) -> int:
        cost = self.planned(keys).cost
        return math.ceil(cost.draws / cost.batch_size)

    def name(self, keys: Keys) -> str:
        """What kind of policy it is, such as "bc flow chunks"."""
        config = self.planned(keys).config
        model, head = config.model, config.head.head
        words = [
            config.method or config.algo.name,
            model.name != "mlp" and model.name,
            head != "deterministic" and head,
        ]
        words += ["chunks" if model.chunk > 1 else model.history > 1 and "history"]
        words += [model.stride > 1 and f"at {model.stride}x speed"]
        words += [config.dataset.top_fraction < 1 and "of the best episodes"]
        return " ".join(word for word in words if isinstance(word, str))

    def starts(self, by_imitation: bool, seconds: float) -> Iterator[Start]:
        """The recipes that suit the data and the user's keys, each sized for a run that `Cost` puts at `seconds`.

        The validation error can't compare kinds of policy, so then each branch has only its likeliest recipe.
        """
        seen = set()
        for branch, keys in enumerate(self.space.branches):
            suitable = self._suitable(branch, by_imitation, seconds)
            first = next(suitable, None) or Start(self._with_searched(keys), branch, "you chose these settings")
            for start in itertools.chain([first], () if by_imitation else suitable):
                if (run := self.planned(start.keys).info.id) not in seen:
                    seen.add(run)
                    yield start

    def _suitable(self, branch: int, by_imitation: bool, seconds: float) -> Iterator[Start]:
        algo = self._bases[branch].config.algo
        for recipe in choose_recipes(self.base.data, self._traits, algo.name if algo.needs.transitions else None):
            is_other_algo = "algo" in recipe.keys and "algo" in self._users_keys[branch]
            if recipe.evidence <= (Grade.IMITATION if by_imitation else self.metric.grade) and not is_other_algo:
                with suppress(ValueError):  # the data, the memory or the user's keys rule it out
                    yield Start(self._sized(recipe, branch, by_imitation, seconds), branch, recipe.reason)

    def ranges(self, recipe: Candidate, by_imitation: bool) -> dict[str, Range]:
        """What its parts declare, less the keys that the user fixed, and with the user's own ranges."""
        run = self.planned(recipe.keys)
        config, present = run.config, flatten(run.plain_config)
        declared = {**config.optimizer.ranges(), **config.model.ranges()} if by_imitation else config.ranges()
        left_out = {*self._users_keys[recipe.branch], *(KIND_KEYS if by_imitation else ())}
        ranges: dict[str, Range] = {
            key: values if isinstance(values, Interval) else tuple(map(literal, values))
            for key, values in declared.items()
            if key not in left_out and key in present
        }
        return ranges | {key: values for key, values in self.space.searched.items() if key in recipe.keys}

    def variations(
        self, ranked: Sequence[Candidate], recipe: Candidate, by_imitation: bool, seed: int
    ) -> Iterator[Keys]:
        """New settings for the recipe, given its `ranked` tries so far. It ends when there seem to be no more."""
        ranges = self.ranges(recipe, by_imitation)
        declared = {key: literal(value) for key, value in flatten(self.planned(recipe.keys).plain_config).items()}
        untried = [
            ranked[0].keys | {key: str(value)}
            for key, values in self.space.searched.items()
            if key in ranges and not isinstance(values, Interval)
            for value in values[:CHECKED_VALUES]
            if all(each.keys[key] != value for each in ranked)
        ]
        sampled = (recipe.keys | keys for keys in propose(ranges, [declared | each.keys for each in ranked], seed))
        seen, misses = {self.planned(each.keys).info.id for each in ranked}, 0
        for keys in itertools.chain(untried, sampled):
            misses += 1
            with suppress(ValueError):  # such as a chunk that is shorter than `model.execute`
                if (run := self._checked(keys)).info.id not in seen:
                    seen.add(run.info.id)
                    misses = 0
                    yield keys
            if misses > TRIES or not ranges:
                return

    def _checked(self, keys: Keys) -> PlannedRun:
        run = self.planned(keys)
        check_memory(run.cost, available_memory())
        return run

    def _sized(self, recipe: Recipe, branch: int, by_imitation: bool, seconds: float) -> Keys:
        base, users = self._bases[branch], self._users_keys[branch]
        config, steps = base.config, len(base.data)
        chosen = {
            **recipe.keys,
            "steps_per_epoch": min(max(round(steps / 128), UPDATES_PER_EPOCH[0]), UPDATES_PER_EPOCH[1]),
        }
        if self.metric.from_rollouts and not (by_imitation or config.keep == "best" or config.patience):
            chosen["val_fraction"] = 0  # the rollouts judge it, so it may learn from everything
        elif (share := (HELD_OUT_FRAMES if base.data.images else HELD_OUT_STEPS) / steps) < config.val_fraction:
            chosen["val_fraction"] = float(f"{share:.1g}")

        def with_keys(**changes: object) -> Keys:
            free = {key: value for key, value in (chosen | changes).items() if not {key, GOES_WITH.get(key)} & users}
            return self._with_searched(
                {key: literal(value) for key, value in free.items()} | self.space.branches[branch]
            )

        options = [with_keys(**{"model.hidden": widths}) for widths in recipe.widths] or [with_keys()]
        if "model.hidden" not in flatten(base.plain_config):  # the user's own network
            options = [with_keys()]
        # Where an encoder takes most of the time, a narrower network would gain few updates.
        slowest = max(seconds / ENOUGH_UPDATES, 2 * self.update_seconds(options[-1]))
        keys = next(each for each in options if self.update_seconds(each) <= slowest)
        affordable = seconds / FEWEST_EPOCHS / self.update_seconds(keys)
        if affordable < self.updates_per_epoch(keys) and not {"epochs", "steps_per_epoch"} & users:
            keys = keys | {"steps_per_epoch": str(max(1, int(affordable)))}
        self._checked(keys)
        return keys

    def _with_searched(self, keys: Keys) -> Keys:
        """The keys, and a value for each searched key that their choices have: as near the default as is allowed."""
        present = flatten(self.space.config(keys))
        return keys | {
            key: within(values, literal(present.get(bare(key))))
            for key, values in self.space.searched.items()
            if not self.space.is_of_other_choice(key, keys)
        }

    def _check_users_keys(self) -> None:
        """Each key must apply to some recipe, and each value to be searched must be valid in one."""

        def recipes() -> Iterator[Keys]:
            return (start.keys for start in self.starts(self.metric.grade <= Grade.IMITATION, math.inf))

        for key in sorted(set().union(*map(self.space.named_keys, self.space.branches))):
            if all(self.space.is_of_other_choice(key, keys) for keys in recipes()):
                group = key.partition(".")[0]
                raise ValueError(f"{key} belongs to a choice of {group}= that isn't tried here. Name that choice too.")
        for key, values in self.space.searched.items():
            for value in (values.low, values.high) if isinstance(values, Interval) else values[:CHECKED_VALUES]:
                self._require_any(keys | {key: str(value)} for keys in recipes() if key in keys)

    def _require_any(self, options: Iterable[Keys]) -> None:
        """Raise the last one's error, unless one of them is valid."""
        errors = []
        for keys in options:
            try:
                self.planned(keys)
                return
            except ValueError as error:
                errors.append(error)
        raise errors[-1]
