"""An observation as named parts, and the one way from an env's own observation to the flat vector."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from workbench.data.arrays import counted, listed

UNNAMED = "obs"  # the only part of an observation that is just a vector


@dataclass(frozen=True)
class Part:
    """One part of an observation. A category takes one column of the flat vector, and holds its own number there."""

    shape: tuple[int, ...]
    kind: Literal["vector", "category", "image"] = "vector"
    count: int = 0  # how many values a category has
    start: int = 0  # the lowest of them
    is_key: bool = False  # whether its name is its key in the env's observation; nested keys are joined by "/"

    @property
    def size(self) -> int:
        """How many columns of the flat vector it takes: none, for an image."""
        return 0 if self.kind == "image" else math.prod(self.shape)


Parts = Mapping[str, Part]


def unnamed(obs_dim: int) -> dict[str, Part]:
    return {UNNAMED: Part((obs_dim,))}


def width(parts: Parts) -> int:
    return sum(part.size for part in parts.values())


def has_keys(parts: Parts) -> bool:
    return any(part.is_key for part in parts.values())


def is_plain(parts: Parts) -> bool:
    """Whether the parts say nothing that a network or an env needs: they are just columns of numbers."""
    return all(part.kind == "vector" and not part.is_key for part in parts.values())


def columns_of(parts: Parts) -> dict[str, range]:
    """Where each part lies in the flat vector."""
    places, start = {}, 0
    for name, part in parts.items():
        places[name] = range(start, start + part.size)
        start += part.size
    return places


def value_names(parts: Parts) -> tuple[str, ...]:
    """A name for each column of the flat vector, such as `goal[0]`."""
    return tuple(
        name if part.size == 1 and name != UNNAMED else f"{name}[{index}]"
        for name, part in parts.items()
        for index in range(part.size)
    )


def in_words(parts: Parts) -> str:
    return listed(
        f"{name} ({f'one of {part.count:,}' if part.kind == 'category' else ' x '.join(map(str, part.shape or (1,)))})"
        for name, part in parts.items()
    )


def parts_to_json(parts: Parts) -> list[dict[str, Any]]:
    """A list, so that the order survives a writer that sorts keys."""
    return [{"name": name, **asdict(part), "shape": list(part.shape)} for name, part in parts.items()]


def parts_from_json(entries: list[dict[str, Any]]) -> dict[str, Part]:
    return {
        each["name"]: Part(tuple(each["shape"]), each["kind"], each["count"], each["start"], each["is_key"])
        for each in entries
    }


def leaves(nest: object, name: str = "") -> dict[str, Any]:
    """What a nest of dicts and tuples holds, by path, with each dict's keys in sorted order."""
    if isinstance(nest, Mapping):
        items = [(key, nest[key]) for key in sorted(nest)]
    elif isinstance(nest, tuple):
        items = list(enumerate(nest))
    else:
        return {name or UNNAMED: nest}
    found: dict[str, Any] = {}
    for key, item in items:
        found |= leaves(item, f"{name}/{key}" if name else str(key))
    return found


def meet(parts: Parts, offered: Parts) -> dict[str, Part]:
    """The data's parts as an env with the `offered` parts knows them, in the order of the data's own columns.

    Parts meet the env's keys by name. Data without such names is taken to hold the env's whole observation.
    """
    vectors = {name: part for name, part in _split_numbered(parts, offered).items() if part.kind != "image"}
    if has_keys(offered) and not _is_whole(vectors, offered):
        if missing := [name for name in vectors if name not in offered]:
            raise ValueError(f"the env has no observation named {listed(missing)}, only {in_words(offered)}")
        for name, part in vectors.items():
            if part.size != offered[name].size:
                sizes = f"{counted(offered[name].size, 'value')}, and the data's has {part.size:,}"
                raise ValueError(f"the env's observation {name} has {sizes}")
        return {name: offered[name] for name in vectors}
    if width(parts) != width(offered):
        raise ValueError(f"it has {width(parts):,} observation values in all, and the env has {width(offered):,}")
    return dict(parts if is_plain(offered) else offered)


def _is_whole(parts: Parts, offered: Parts) -> bool:
    """Whether the data is one unnamed vector, or plain columns of which none is named after a key."""
    if len(parts) == 1 and not has_keys(parts) and width(parts) == width(offered) and len(offered) > 1:
        return True  # whatever its name: "observation" is a common name both for a column and for a key
    stems = {name.rstrip("]").rstrip("0123456789")[:-1] for name in parts}  # goal_1 and goal[1] are pieces of goal
    keys = {key for key in offered if not key.isdigit()}  # a column's position is not a place in a tuple
    return not has_keys(parts) and not keys & {*parts, *stems}


def _split_numbered(parts: Parts, offered: Parts) -> dict[str, Part]:
    """The columns joint_0 and joint_1 are read as one part, joint, but an env may have a key for each."""
    split: dict[str, Part] = {}
    for name, part in parts.items():
        pieces = [f"{name}_{index}" for index in range(part.size)]
        if name not in offered and pieces and all(piece in offered for piece in pieces):
            split |= dict.fromkeys(pieces, replace(part, shape=(1,)))
        else:
            split[name] = part
    return split


def flatten(observation: object, parts: Parts) -> np.ndarray:
    """An env's own observation, or a flat vector, as a fresh float32 vector in the order of `parts`.

    One observation gives [obs_dim]. A batch, which is an array of rows, a dict of such arrays or a list of dicts,
    gives [batch, obs_dim].
    """
    if isinstance(observation, list) and observation and isinstance(observation[0], Mapping):
        return np.stack([flatten(each, parts) for each in observation])
    if isinstance(observation, Mapping) or (isinstance(observation, tuple) and _is_nest(observation, parts)):
        return _flatten_nest(leaves(observation), parts)
    array, size = _numbers(observation), width(parts)
    shapes = [(size,), *(part.shape for part in parts.values() if part.size == size)]
    if array.shape in shapes or (array.ndim == 0 and size == 1):
        return array.reshape(size)
    if array.ndim and (array.shape[1:] in shapes or (array.ndim > 2 and math.prod(array.shape[1:]) == size)):
        return array.reshape(len(array), size)
    if array.ndim > 1 and array.size == size:  # a Box of several dimensions, whose data was stored flat
        return array.reshape(size)
    raise ValueError(
        f"Expected an observation of {counted(size, 'value')}, or a batch of them, got shape {array.shape}."
    )


def _is_nest(items: tuple[object, ...], parts: Parts) -> bool:
    """Whether a tuple is the observation of a Tuple space, and not just a way to write a vector or a batch."""
    if has_keys(parts):
        return all(name.partition("/")[0].isdigit() for name in parts)
    return len(items) > 1 and sum(np.size(leaf) for leaf in leaves(items).values()) == width(parts)


def _flatten_nest(given: dict[str, Any], parts: Parts) -> np.ndarray:
    wanted = {name: part for name, part in parts.items() if part.kind != "image"}
    if not wanted.keys() <= given.keys() or not has_keys(parts):
        try:
            wanted = _met_without_env(parts, given)
        except ValueError as error:
            raise ValueError(f"The observation doesn't fit the parts {in_words(parts)}: {error}.") from None
    pairs = [(_numbers(given[name]), part) for name, part in wanted.items()]
    has_extra_axis = all(array.ndim > len(part.shape) and len(array) == 1 for array, part in pairs)
    if not has_extra_axis and all(array.size == part.size for array, part in pairs):
        return np.concatenate([array.ravel() for array, _ in pairs])
    batch = len(pairs[0][0]) if pairs[0][0].ndim else 0
    if not all(array.shape[:1] == (batch,) and array.size == batch * part.size for array, part in pairs):
        shapes = listed(f"{name} {np.shape(given[name])}" for name in wanted)
        raise ValueError(f"Expected the parts {in_words(wanted)}, or a batch of them, got the shapes {shapes}.")
    return np.concatenate([array.reshape(batch, part.size) for array, part in pairs], axis=1)


def _met_without_env(parts: Parts, given: dict[str, Any]) -> dict[str, Part]:
    """`meet`, where only an observation tells of the env's keys, and it may be a batch."""
    shapes = {name: np.shape(leaf) for name, leaf in given.items()}
    try:
        return meet(parts, {name: Part(shape, is_key=True) for name, shape in shapes.items()})
    except ValueError:
        if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
            raise
        return meet(parts, {name: Part(shape[1:], is_key=True) for name, shape in shapes.items()})


def _numbers(values: object) -> np.ndarray:
    try:
        return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values, np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected an observation made of numbers ({error}).") from None


def check_categories(observations: np.ndarray, parts: Parts) -> None:
    for (name, part), place in zip(parts.items(), columns_of(parts).values(), strict=True):
        if part.kind != "category":
            continue
        values, last = observations[:, place.start], part.start + part.count - 1
        if (wrong := (values != values.round()) | (values < part.start) | (values > last)).any():
            raise ValueError(
                f"the observation {name} must be a whole number from {part.start} to {last}, "
                f"and the data has {values[wrong][0]:g}"
            )
