"""From a name, a path or a table to `Episodes`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.assembly import assemble
from workbench.data.episodes import Episodes
from workbench.data.experts import EXPERTS, built_in
from workbench.data.formats import saved


def read_dataset(
    source: Any,
    *,
    env: str | None = None,
    observations: Any = None,
    actions: Any = None,
    action_kind: str | None = None,
    allow_pickle: bool = False,
) -> Episodes:
    if source in EXPERTS:
        return built_in(source).with_env(env) if env else built_in(source)
    path = Path(source)
    with np.load(path) as archive:
        if saved.HEADER in archive:
            data = saved.read(archive)
            data = data.with_env(env) if env else data
        else:
            roles = {
                "observations": "obs",
                "actions": "actions",
                "rewards": "rewards",
                "episode_starts": "episode_starts",
            }
            data = assemble({role: archive[key] for role, key in roles.items()}, env=env, action_kind=action_kind)
    return replace(data, name=path.stem, path=str(path.resolve()))


load_dataset = read_dataset
