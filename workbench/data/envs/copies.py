"""Making more of an env that no recipe describes, by copying it as it was given."""

import io
import pickle
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from workbench.data.envs.facts import layers

if TYPE_CHECKING:
    from gymnasium import Env


@dataclass(frozen=True, eq=False)
class Copies:
    """A factory. Unlike `deepcopy`, it also copies a wrapper's function that refers back to the env."""

    pickled: bytes = field(default=b"", repr=False)
    classes: tuple[type, ...] = ()  # kept outside the bytes: loading a pickled class would rewrite the user's own
    failure: str | None = None  # reported only when a copy is needed, so that the env can still be recorded

    @staticmethod
    def of(env: "Env[Any, Any]") -> "Copies":
        import cloudpickle

        classes: list[type] = []

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                if not isinstance(value, type) or value.__module__ == "builtins":
                    return None
                if value not in classes:
                    classes.append(value)
                return classes.index(value)

        file = io.BytesIO()
        try:
            Pickler(file).dump(env)
        except Exception as error:  # pickling runs the env's own code
            return Copies(failure=str(error))
        return Copies(file.getvalue(), tuple(classes))

    def __call__(self) -> "Env[Any, Any]":
        if self.failure:
            raise ValueError(f"it can't be copied ({self.failure}). Pass a function that makes it as env=")
        classes = self.classes

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> type:
                return classes[index]

        return Unpickler(io.BytesIO(self.pickled)).load()

    def settled(self) -> "Env[Any, Any]":
        """A copy that doesn't show in which episode the env was when it was given."""
        with closing(self()) as env, suppress(Exception):  # a reset that fails is reported where episodes are played
            env.reset(seed=0)
        return env

    def ingredients(self) -> tuple[object, ...]:
        """Each layer's class and attributes, less those that change nothing in an episode."""
        from gymnasium.utils import EzPickle
        from gymnasium.wrappers import PassiveEnvChecker

        def state(layer: "Env[Any, Any]") -> dict[str, Any]:
            # A copy of an EzPickle is made from its arguments alone. The rest may be a simulator, or a temporary file.
            attributes = layer.__getstate__() if isinstance(layer, EzPickle) else vars(layer)
            return {name: attributes[name] for name in sorted(attributes.keys() - {"env"})}

        copy = self.settled()
        for layer in layers(copy):  # a wrapper's function may lead back to any of them
            if type(layer) is PassiveEnvChecker:
                layer.__dict__ = {"env": layer.env}
            vars(layer).pop("_np_random", None)
            vars(layer).pop("_cached_spec", None)
        return tuple((type(layer), state(layer)) for layer in layers(copy))


def changed_settings(env: "Env[Any, Any]", fresh: "Env[Any, Any]") -> list[str]:
    """The numbers that were set on an env after it was made, as in `env.unwrapped.gravity = 20`.

    What differs from a fresh env may only be the state of an episode, which a reset puts back.
    """

    def differing(ours: "Env[Any, Any]", names: list[str]) -> list[str]:
        return [name for name in names if vars(ours.unwrapped).get(name) != vars(fresh.unwrapped)[name]]

    floats = [name for name, value in vars(fresh.unwrapped).items() if type(value) is float and value == value]
    numbers = [name for name in floats if isinstance(vars(env.unwrapped).get(name), int | float)]
    if not (suspects := differing(env, numbers)) or (copies := Copies.of(env.unwrapped)).failure:
        return []
    fresh.reset(seed=0)
    return differing(copies.settled(), suspects)
