"""`load_dataset`: reads a built-in dataset, files, or a table in memory into `Episodes`."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import fields, replace
from inspect import unwrap
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

from workbench.config.mistakes import similar_path
from workbench.data.arrays import counted, listed
from workbench.data.audit.faults import Audit
from workbench.data.building.assembly import check_kind
from workbench.data.checks import describe
from workbench.data.demonstrations import Demonstrations
from workbench.data.envs.experts import EXPERTS
from workbench.data.envs.source import EnvLike, EnvSource
from workbench.data.episode_names import episode_name
from workbench.data.episodes import Episodes
from workbench.data.frame_cache import decoding_from
from workbench.data.parts import image_parts
from workbench.data.recording import built_in
from workbench.data.subsets import indices_to_drop
from workbench.notebook.display import already_shown
from workbench.notebook.errors import public
from workbench.readers import files, folders, names, sources
from workbench.readers.changes import inherit_sources, remember_sources
from workbench.readers.formats import minari, objects
from workbench.readers.options import BadRows, Options
from workbench.readers.picking import Columns, Observed
from workbench.readers.request import Request
from workbench.readers.table import Layout

_ARGUMENTS: "WeakKeyDictionary[Episodes, dict[str, object]]" = WeakKeyDictionary()


@public
def load_dataset(
    source: object,
    *,
    env: "EnvLike | None" = None,
    env_kwargs: Mapping[str, object] | None = None,
    observations: Observed | None = None,
    actions: Columns | None = None,
    rewards: str | int | None = None,
    episodes: Columns | None = None,
    categories: Columns | None = None,
    time: str | int | None = None,
    tasks: str | int | Literal[False] | None = None,
    image_size: Sequence[int] | None = None,
    action_kind: str | None = None,
    normalized_actions: bool | None = None,
    layout: Layout | None = None,
    bad_rows: BadRows = "refuse",
    drop: Sequence[int] | Literal["suspects"] | None = None,
    allow_pickle: bool = False,
    quiet: bool = False,
) -> Episodes:
    """Read demonstrations, then print a summary, what was assumed, and any serious findings.

    `source` is a built-in dataset's name, a file, a folder, a glob, a list of paths, a Minari id, a DataFrame, a dict
    of arrays, or a list of steps or of episodes. `env` is an id (with `env_kwargs`), a spec, an env, or a function that
    makes one.

    `observations`, `actions` and `rewards` pick columns by name or position. `observations` may also map the name of
    each part to its column, or to a slice such as "state[0:2]". Images are used if `observations` names them, if
    there is no other observation, or if they are a LeRobot or ALOHA recording's only view of the scene.
    `episodes` is the column that says which episode a row belongs to. `categories` are the observation's columns that
    hold ids or labels, and not magnitudes. `time` is the clock's column, on which signals with different rates are
    joined. `image_size` is the (height, width) to shrink frames to.
    `tasks` is the column that holds each step's task, or False to ignore the tasks that the source names.

    `action_kind` is "discrete", "continuous" or "multi". `normalized_actions` says
    whether the actions are stored in [-1, 1] and must be rescaled to the env's bounds; by default, that follows from
    the library that wrote them. `layout` says whether the first axis of nested arrays counts "episodes" or "time".
    `bad_rows="drop"` drops the rows with a missing or unreadable value, and ends the episode at each gap.
    `drop` lists episodes to leave out, counted from 0, or is "suspects" for those that `Episodes.audit` suspects.

    A pickle can run code, so it is read only with `allow_pickle`. With `quiet`, nothing is checked or printed.

    Example:
        >>> log = {"angle": [0.1, -0.2, 0.3], "push": ["right", "left", "right"], "done": [0, 0, 1]}
        >>> data = wb.load_dataset(log, observations=["angle"], actions=["push"])
        Episodes
          steps        3
          episodes     1, of 3 steps; 1 terminated
          ...
    """
    given = {key: value for key, value in locals().items() if key in OPTIONS}
    check_kind(action_kind)
    options = Options(**{each.name: given[each.name] for each in fields(Options) if each.name in given})
    given_env = None if env is None else EnvSource.of(env, env_kwargs)
    if given_env:
        given_env.resolved()  # fails here, so that a bad env isn't reported as a bad file
        options = replace(options, env_lacks_images=not image_parts(given_env.facts.parts))
    data = replace(_read(source, Request(options, given_env, env_kwargs, action_kind)))  # copies a cached built-in
    if drop is not None:
        data = _without(data, drop)
    chosen = {key: value for key, value in given.items() if repr(value) != repr(OPTIONS[key])}
    if isinstance(source, str | os.PathLike) or (isinstance(source, Sequence) and _are_paths(source)):
        _ARGUMENTS[data] = {"source": source, **chosen}
        remember_sources(data, filter(None, [data.path]) if isinstance(source, str | os.PathLike) else source)
    elif isinstance(source, Episodes):
        inherit_sources(data, source)
        if source in _ARGUMENTS and not chosen:
            _ARGUMENTS[data] = _ARGUMENTS[source]
    if quiet:
        return data
    print(describe(data, [finding for finding in data.check() if finding.serious]))
    return already_shown(data)


def _without(data: Episodes, drop: Sequence[int] | str) -> Episodes:
    if isinstance(drop, str) and drop != "suspects":
        raise ValueError(f'drop must be a list of episodes, as in [3, 7], or "suspects", got {drop!r}.')
    dropped = indices_to_drop(data, list(Audit(data).faults) if isinstance(drop, str) else drop)
    if not len(kept := data.drop(dropped)):
        raise ValueError(f"drop={drop!r} leaves no episode. Keep some.")
    notice = f"Dropped {data.num_episodes - kept.num_episodes:,} of {counted(data.num_episodes, 'episode')}"
    notice += f": {listed(episode_name(data, index) for index in dropped.tolist())}." if len(dropped) else "."
    return replace(kept, notices=(*kept.notices, notice))


def arguments_of(data: Episodes) -> dict[str, object] | None:
    """The arguments of the `load_dataset` call that returned this object.

    None unless its source was a name or paths.
    """
    return _ARGUMENTS.get(data)


def _read(source: object, request: Request) -> Episodes:
    options = request.options
    if isinstance(source, Iterator | Set):
        source = sorted(items, key=names.natural_order) if _are_paths(items := list(source)) else items
    if isinstance(source, str) and source in EXPERTS:
        source = built_in(source)
    if isinstance(source, Demonstrations):
        source = Episodes.from_arrays(source.obs, source.actions)
    if isinstance(source, Episodes):
        return request.finish([source], [])
    if isinstance(source, str | os.PathLike):
        return _read_paths(os.fspath(source), [source], request)
    if isinstance(source, Sequence) and _are_paths(source):
        return _read_paths(None, source, request)
    with files.errors_in(""):
        table = objects.copied(objects.to_table(source, options.allow_pickle))
        return request.finish(sources.read_table(table, options), [])


# The options for reading, with their defaults. Each has a `dataset.*` key and a flag.
OPTIONS = {key: value for key, value in (unwrap(load_dataset).__kwdefaults__ or {}).items() if key != "quiet"}


def _are_paths(items: Sequence[object]) -> bool:
    return len(items) > 0 and all(isinstance(item, str | os.PathLike) for item in items)


def _read_paths(given: str | None, wanted: Sequence[str | os.PathLike[str]], request: Request) -> Episodes:
    """`given` is the source as the user wrote it, or None if the user gave a list."""
    paths = [Path(os.path.abspath(path)) for each in wanted for path in _resolve_paths(each)]
    is_single_path = len(paths) == 1 and given is not None and not (glob.has_magic(given) and not os.path.exists(given))
    root = paths[0] if is_single_path else Path(os.path.commonpath([path.parent for path in paths]))
    notices: list[str] = []
    with ExitStack() as stack, files.errors_in(root if given is None else given), decoding_from(paths):
        if is_single_path and folders.is_single_source(root):
            pieces = sources.read_single(root, stack, request.options, notices)
        else:
            pieces = sources.read_paths(paths, root, request.options, notices, is_list=given is None)
        data = request.finish(pieces, notices)
    path = root if is_single_path else given and os.path.abspath(os.path.expanduser(given))
    return replace(data, name=root.name if root.is_dir() else root.stem, path=str(path) if path else None)


def _resolve_paths(source: str | os.PathLike[str]) -> list[Path]:
    """The path if it exists, else the paths that it matches as a glob, else the folder of that Minari id."""
    text = os.path.expanduser(source)
    if os.path.exists(text):
        return [Path(text)]
    if matches := glob.glob(text, recursive=True):
        return [Path(match) for match in sorted(matches, key=names.natural_order)]
    if re.fullmatch(r"\w[\w/-]*-v\d+", text):
        return [minari.find_folder(text)]
    hint = similar_path(source, EXPERTS)
    raise FileNotFoundError(
        f"{os.fspath(source)}: no such file or folder (the working folder is {Path.cwd()}).{hint} "
        f"Pass a path, or a built-in dataset: {', '.join(EXPERTS)}."
    )
