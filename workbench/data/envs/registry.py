"""Taking what an env needs from Gymnasium's registry along to a process that never saw it registered."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Lookups = dict[str, Any]  # an id's EnvSpec, or the class or function that an entry point names


@contextmanager
def remembering(found: Lookups) -> Iterator[None]:
    """Within this, `gymnasium.make` takes ids and entry points from `found`, and adds to it those that it looks up.

    That also catches the envs that a user's function or env makes in turn, which Gymnasium has no hook for.
    """
    from gymnasium.envs import registration

    # It registers itself. Doing that only once an env is made spares reading a file the import of Gymnasium.
    from workbench.data.envs import slalom  # noqa: F401

    def remembered(look_up: Callable[[str], Any]) -> Callable[[str], Any]:
        def find(name: str) -> Any:
            if name not in found:
                found[name] = look_up(name)
            if mujoco := sys.modules.get("mujoco"):  # it would print each warning, and log it in the working folder
                mujoco.set_mju_user_warning(warnings.warn)
            return found[name]

        return find

    originals = {name: getattr(registration, name) for name in ("_find_spec", "load_env_creator")}
    vars(registration).update({name: remembered(look_up) for name, look_up in originals.items()})
    try:
        with warnings.catch_warnings(action="ignore"):  # such as "out of date": old data needs the env it came from
            yield
    finally:
        vars(registration).update(originals)


def registered(env_id: str) -> Any:
    """The EnvSpec that `gymnasium.make` would use for an id, which may lack its version."""
    from gymnasium.envs import registration

    return registration._find_spec(env_id)


def are_current(found: Lookups) -> bool:
    """Whether nothing that was looked up has been registered or defined anew since."""
    from gymnasium.envs.registration import EnvSpec, load_env_creator, registry

    return all(
        each is (registry.get(each.id) if isinstance(each, EnvSpec) else load_env_creator(name))
        for name, each in found.items()
    )
