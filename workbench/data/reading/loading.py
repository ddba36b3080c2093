"""From a built-in's name, a path or a table in memory to `Episodes`."""

import os
import pickle
import re
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.data.checks import describe
from workbench.data.demonstrations import Demonstrations
from workbench.data.envs.experts import EXPERTS, built_in
from workbench.data.envs.fitting import fitted
from workbench.data.envs.source import EnvLike, EnvSource
from workbench.data.episodes import Episodes
from workbench.data.reading import formats
from workbench.data.reading.assembly import check_kind
from workbench.data.reading.columns import interpret
from workbench.data.reading.formats import minari, objects
from workbench.data.reading.picking import Columns, Observed, pick
from workbench.data.reading.table import Column, Table

DAMAGE = (
    ValueError,
    TypeError,
    OSError,
    EOFError,
    LookupError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
)


def load_dataset(
    source: Any,
    *,
    env: "EnvLike | None" = None,
    env_kwargs: Mapping[str, object] | None = None,
    observations: Observed | None = None,
    actions: Columns | None = None,
    action_kind: str | None = None,
    allow_pickle: bool = False,
) -> Episodes:
    """Read demonstrations, and show what was understood and any serious findings.

    `source` is "cartpole", "pendulum", a file, a folder, a Minari id, a DataFrame or a dict of arrays. `observations`
    and `actions` list the columns to use, by name or position, where the source doesn't say. `observations` may also
    map each part's name to its column, or to a slice such as "state[0:2]". `action_kind` is "discrete", "continuous"
    or "multi". `env` is an id (with `env_kwargs`), a spec, an env, or a function that makes one.

    A pickle can run code, so it is read only with `allow_pickle`.
    """
    data = read_dataset(
        source,
        env=env,
        env_kwargs=env_kwargs,
        observations=observations,
        actions=actions,
        action_kind=action_kind,
        allow_pickle=allow_pickle,
    )
    print(describe(data, [finding for finding in data.check() if finding.serious]))
    return data


def read_dataset(
    source: Any,
    *,
    env: "EnvLike | None" = None,
    env_kwargs: Mapping[str, object] | None = None,
    observations: Observed | None = None,
    actions: Columns | None = None,
    action_kind: str | None = None,
    allow_pickle: bool = False,
) -> Episodes:
    """`load_dataset`, without the checks or anything shown."""
    check_kind(action_kind)
    given_env = None if env is None else EnvSource.of(env, env_kwargs)
    if given_env:
        given_env.pinned()  # an env that can't be made is no fault of the file's

    def finish(found: Table | Episodes) -> Episodes:
        own_env = given_env
        if env_kwargs and not own_env:
            own_env = _with_kwargs(found.env if isinstance(found, Table) else found.env_source, env_kwargs)
        if isinstance(found, Table):
            return interpret(found, env=own_env, observations=observations, actions=actions, action_kind=action_kind)
        if observations is not None or actions is not None or action_kind is not None:
            found = pick(replace(found, env=None) if own_env else found, observations, actions, action_kind)
        if own_env:
            return (
                fitted(found, own_env)
                if action_kind not in (None, own_env.facts.action_kind)
                else found.with_env(own_env)
            )
        return found

    if isinstance(source, Episodes | Demonstrations):
        return finish(source if isinstance(source, Episodes) else Episodes.from_arrays(source.obs, source.actions))
    if not isinstance(source, str | os.PathLike):
        table = objects.to_table(source, allow_pickle)
        for name, column in table.columns.items():  # the caller's arrays stay the caller's
            table.columns[name] = Column.of(column.read().copy()) if not column.is_image else column
        return finish(table)
    if isinstance(source, str) and source in EXPERTS:
        return finish(built_in(source))
    path = _existing(source)
    try:
        with ExitStack() as files:
            data = finish(formats.read(path, files, allow_pickle))
    except UnicodeDecodeError:
        raise ValueError(f"{source}: this is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).") from None
    except PermissionError as error:
        raise ValueError(f"{source}: {error.strerror}. Check the file's permissions.") from None
    except DAMAGE as error:
        reason = str(error).strip()
        if type(error) is not ValueError:  # in a library's words
            reason = f"can't be read, and may be truncated or damaged ({reason}). Check it, or copy it again."
        raise ValueError(f"{source}{',' if reason.startswith(('line ', 'row ')) else ':'} {reason}") from None
    path = Path(os.path.abspath(path))
    return replace(data, name=path.name if path.is_dir() else path.stem, path=str(path))


def _with_kwargs(named: EnvSource | str | None, env_kwargs: Mapping[str, object]) -> EnvSource:
    if named is None:
        raise ValueError("env_kwargs goes with an id, and the data names no env. Pass env= too.")
    return EnvSource.of(EnvSource(named) if isinstance(named, str) else named, env_kwargs)


def _existing(source: str | os.PathLike[str]) -> Path:
    if source and (path := Path(source).expanduser()).exists():
        return path
    if re.fullmatch(r"\w[\w/-]*-v\d+", str(source)):
        return minari.locate(str(source))
    raise FileNotFoundError(
        f"{source}: no such file or folder (the working folder is {Path.cwd()}). "
        f"Pass a path, or a built-in dataset: {', '.join(EXPERTS)}."
    )
