"""Describes an observation as named parts, and converts an env's own observation to the flat vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, cast

import numpy as np

from workbench.data.arrays import as_array, counted, listed
from workbench.data.pixels import are_fractions, frame_shape, has_channels_first, to_frames
from workbench.data.shrinking import shrink

UNNAMED = "obs"  # the only part of an observation that is just a vector
TASK = "task"  # the last part of the observation, in data with several tasks


@dataclass(frozen=True)
class Part:
    """One part of an observation. A category takes one column of the flat vector, which holds its integer value."""

    shape: tuple[int, ...]
    kind: Literal["vector", "category", "image"] = "vector"
    count: int = 0  # how many values a category has
    start: int = 0  # the lowest value of a category
    is_key: bool = False  # whether its name is its key in the env's observation; nested keys are joined by "/"
    is_fraction: bool = False  # whether an image came as floats from 0 to 1, and not as integers
    channels_first: bool = False  # whether it came with its channels first
    sorts_keys: bool = field(default=False, compare=False)  # whether it holds a whole Dict, flattened in sorted order
    labels: tuple[int | str, ...] = ()  # the ids or the text of a category that was read from a log, sorted
    is_shrunk: bool = field(default=False, compare=False)  # whether larger frames are shrunk to an image's shape
    is_task: bool = False  # whether it is the category that says which task to do, which no env gives

    @property
    def has_text(self) -> bool:
        """Whether this is a category of text, whose column holds an index into `labels`."""
        return bool(self.labels) and isinstance(self.labels[0], str)

    @property
    def codes(self) -> Sequence[int]:
        """The numbers that a category's column may hold."""
        if self.labels and not self.has_text:
            return cast(tuple[int, ...], self.labels)
        return range(self.start, self.start + self.count)

    def accepts_image(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape is one frame of this image, or can be shrunk to one."""
        if len(shape) not in (2, 3) or not all(shape):
            return False
        height, width, channels = frame = frame_shape(shape)
        is_larger = height >= self.shape[0] and width >= self.shape[1] and channels == self.shape[2]
        return frame == self.shape or (self.is_shrunk and is_larger)

    @property
    def size(self) -> int:
        """How many columns of the flat vector the part takes. An image takes none."""
        return 0 if self.kind == "image" else math.prod(self.shape)


Parts = Mapping[str, Part]


def unnamed(obs_dim: int) -> dict[str, Part]:
    return {UNNAMED: Part((obs_dim,))}


def width(parts: Parts) -> int:
    return sum(part.size for part in parts.values())


def image_parts(parts: Parts) -> dict[str, Part]:
    return {name: part for name, part in parts.items() if part.kind == "image"}


def task_names(parts: Parts) -> tuple[str, ...]:
    """The tasks that the observation tells apart, if any."""
    return tuple(map(str, parts[TASK].labels)) if TASK in parts and parts[TASK].is_task else ()


def without_task(parts: Parts) -> dict[str, Part]:
    return {name: part for name, part in parts.items() if not part.is_task}


def has_keys(parts: Parts) -> bool:
    return any(part.is_key for part in parts.values())


def is_plain(parts: Parts) -> bool:
    """Whether the parts are only columns of numbers, with no category, no image and no key of an env."""
    return all(part.kind == "vector" and not part.is_key for part in parts.values())


def columns_of(parts: Parts) -> dict[str, range]:
    """The columns of the flat vector that each part takes."""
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
    """The parts and their shapes, for a message."""
    return listed(
        f"{name} ({f'one of {part.count:,}' if part.kind == 'category' else ' x '.join(map(str, part.shape or (1,)))})"
        for name, part in parts.items()
    )


def parts_to_json(parts: Parts) -> list[dict[str, Any]]:
    """A list, so that the order survives a writer that sorts keys."""
    entries = [{"name": name, **asdict(part), "shape": list(part.shape)} for name, part in parts.items()]
    for entry in entries:
        if entry["kind"] != "image":
            del entry["is_fraction"], entry["channels_first"]
        entry["labels"] = list(entry["labels"])
        for key in ("sorts_keys", "labels", "is_shrunk", "is_task"):
            if not entry[key]:  # left out unless set, so that older fingerprints hold
                del entry[key]
    return entries


def parts_from_json(entries: list[dict[str, Any]]) -> dict[str, Part]:
    """Unknown fields are ignored, since the entries come from a file."""
    keys = {each.name for each in fields(Part)} - {"shape", "labels"}
    return {
        each["name"]: Part(
            tuple(each["shape"]), labels=tuple(each.get("labels", ())), **{key: each[key] for key in keys & {*each}}
        )
        for each in entries
    }


def leaves(nest: object, name: str = "", sort: bool = True) -> dict[str, Any]:
    """The values inside nested dicts and tuples, by path. Without `sort`, each dict keeps its own order."""
    if isinstance(nest, Mapping):
        items = [(key, nest[key]) for key in (sorted(nest) if sort else nest)]
    elif isinstance(nest, tuple):
        items = list(enumerate(nest))
    else:
        return {name or UNNAMED: nest}
    found: dict[str, Any] = {}
    for key, item in items:
        found |= leaves(item, f"{name}/{key}" if name else str(key), sort)
    return found


def with_sorted_keys(parts: Parts) -> dict[str, Part]:
    """The parts with each dict's keys in sorted order, and each tuple's items in their own."""
    order = sorted(parts, key=lambda name: [key.zfill(9) if key.isdigit() else key for key in name.split("/")])
    return {name: parts[name] for name in order}


def match_parts(parts: Parts, offered: Parts) -> dict[str, Part]:
    """Match the data's parts to the parts `offered` by an env, keeping the order of the data's columns.

    Parts are matched by name. Data without the env's names is taken to hold the env's whole observation, in the order
    in which Gymnasium flattens it.
    """
    split, has_images = _split_numbered(parts, offered), bool(image_parts(parts))
    if has_keys(offered) and (has_images or not _lacks_key_names(split, offered)):
        if missing := [name for name in split if name not in offered]:
            raise ValueError(f"the env has no observation named {listed(missing)}, only {in_words(offered)}")
        return {name: _match_part(name, part, offered[name]) for name, part in split.items()}
    if has_images:
        if len(parts) > 1 or len(offered) != 1:
            raise ValueError(f"it has {in_words(parts)}, and the env gives only {in_words(offered)}")
        return {name: _match_part(name, part, *offered.values()) for name, part in parts.items()}
    if width(parts) != width(offered):
        raise ValueError(f"it has {width(parts):,} observation values in all, and the env has {width(offered):,}")
    if is_plain(offered) or any(part.has_text for part in parts.values()):
        return dict(parts)
    return with_sorted_keys(offered) if any(part.sorts_keys for part in parts.values()) else dict(offered)


def _match_part(name: str, part: Part, offered: Part) -> Part:
    """Check one part against the env's. The data decides whether an array counts as an image."""
    if part.kind == "image":
        if not part.accepts_image(offered.shape):
            raise ValueError(f"the env gives {in_words({name: offered})}, and the data has {in_words({name: part})}")
        return replace(part, is_key=offered.is_key, channels_first=has_channels_first(offered.shape))
    if part.size != offered.size:
        sizes = f"{counted(offered.size, 'value')}, and the data's has {part.size:,}"
        raise ValueError(f"the env's observation {name} has {sizes}")
    is_labelled = part.has_text or (part.labels and offered.kind != "category")
    return replace(part, is_key=offered.is_key) if is_labelled else offered


def _lacks_key_names(parts: Parts, offered: Parts) -> bool:
    """Whether the data has none of the env's key names, and so must hold the env's whole observation."""
    if len(parts) == 1 and not has_keys(parts) and width(parts) == width(offered) and len(offered) > 1:
        return True  # whatever its name: "observation" is a common name both for a column and for a key
    stems = {name.rstrip("]").rstrip("0123456789")[:-1] for name in parts}  # goal_1 and goal[1] are pieces of goal
    keys = {key for key in offered if not key.isdigit()}  # a column's position is not a place in a tuple
    return not has_keys(parts) and not keys & {*parts, *stems}


def _split_numbered(parts: Parts, offered: Parts) -> dict[str, Part]:
    """Split a part such as `joint` into `joint_0` and `joint_1`, if the env has a key for each of its values."""
    split: dict[str, Part] = {}
    for name, part in parts.items():
        pieces = [f"{name}_{index}" for index in range(part.size)]
        if name not in offered and pieces and all(piece in offered for piece in pieces):
            split |= dict.fromkeys(pieces, replace(part, shape=(1,)))
        else:
            split[name] = part
    return split


def flatten(observation: object, parts: Parts) -> np.ndarray:
    """Convert an env's own observation, or a flat vector, to a new float32 vector in the order of `parts`.

    One observation gives [obs_dim]. A batch, which is an array of rows, a dict of such arrays or a list of dicts, gives
    [batch, obs_dim].
    """
    if isinstance(observation, list) and observation and isinstance(observation[0], Mapping):
        return np.stack([flatten(each, parts) for each in observation])
    if isinstance(observation, Mapping) or (
        isinstance(observation, tuple) and _is_tuple_observation(observation, parts)
    ):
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


def separate(observation: object, parts: Parts) -> tuple[np.ndarray, list[np.ndarray]]:
    """Split an observation into its flat vector and each image's frames, uint8 [batch, height, width, channels].

    For a single observation the vector has no batch axis, but the frames do.
    """
    images = image_parts(parts)
    if not images:
        return flatten(observation, parts), []
    if isinstance(observation, list) and observation and isinstance(observation[0], Mapping | tuple):
        vectors, frames = zip(*(separate(each, parts) for each in observation), strict=True)
        return np.stack(vectors), [np.concatenate(camera) for camera in zip(*frames, strict=True)]

    given = leaves(observation)
    if len(parts) == 1 and len(given) == 1 and not (has_keys(parts) and isinstance(observation, Mapping)):
        given = dict(zip(parts, given.values(), strict=True))
    if missing := [name for name in parts if name not in given]:
        raise ValueError(f"Expected a dict with the parts {in_words(parts)}, and there is no {listed(missing)}.")
    cameras = [_frames(name, given[name], part) for name, part in images.items()]
    batch = cameras[0].shape[:-3]
    others = {name: replace(part, is_key=True) for name, part in parts.items() if name not in images}
    vector = _flatten_nest(given, others) if others else np.zeros((*batch, 0), np.float32)
    if any(each.shape[:-3] != batch for each in cameras) or vector.size != math.prod(batch) * width(parts):
        shapes = listed(f"{name} {np.shape(given[name])}" for name in parts)
        raise ValueError(f"Expected the parts {in_words(parts)}, or a batch of them, got the shapes {shapes}.")
    return vector.reshape(*batch, width(parts)), [each if batch else each[None] for each in cameras]


def _frames(name: str, image: object, part: Part) -> np.ndarray:
    """Convert one image, or a batch of them, to the format of the data's frames."""
    array = as_array(name, image)
    is_one = part.accepts_image(array.shape)
    if not is_one and not part.accepts_image(array.shape[1:]):
        advice = (
            "" if part.is_shrunk else " A policy shrinks larger frames only if its data was loaded with image_size."
        )
        raise ValueError(
            f"Expected the image {in_words({name: part})}, or a batch of them, got shape {array.shape}.{advice}"
        )
    is_fraction = are_fractions(array) and (part.is_fraction or bool((array % 1).any()))
    try:
        frames = shrink(to_frames(array[None] if is_one else array, is_fraction), part.shape[:2])
        return frames[0] if is_one else frames
    except ValueError as error:
        raise ValueError(f"{name}: {error}.") from None


def _is_tuple_observation(items: tuple[object, ...], parts: Parts) -> bool:
    """Whether a tuple is an observation of a Tuple space, rather than a vector or a batch."""
    if has_keys(parts):
        return all(name.partition("/")[0].isdigit() for name in parts)
    return len(items) > 1 and sum(np.size(leaf) for leaf in leaves(items).values()) == width(parts)


def _flatten_nest(given: dict[str, Any], parts: Parts) -> np.ndarray:
    wanted = dict(parts)
    if not wanted.keys() <= given.keys() or not has_keys(parts):
        try:
            wanted = _match_without_env(parts, given)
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


def _match_without_env(parts: Parts, given: dict[str, Any]) -> dict[str, Part]:
    """Match the parts to the keys of an observation, or of a batch of them, when there is no env to ask."""
    shapes = {name: np.shape(leaf) for name, leaf in given.items()}
    try:
        return match_parts(parts, {name: Part(shape, is_key=True) for name, shape in shapes.items()})
    except ValueError:
        if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
            raise
        return match_parts(parts, {name: Part(shape[1:], is_key=True) for name, shape in shapes.items()})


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
        if part.labels and not part.has_text:
            if (wrong := ~np.isin(values, part.labels)).any():
                raise ValueError(
                    f"The observation {name} is {values[wrong][0]:.10g}, which the training data never had. "
                    f"It knows {listed(part.labels, 12)}."
                )
        elif (wrong := (values != values.round()) | (values < part.start) | (values > last)).any():
            raise ValueError(
                f"the observation {name} must be a whole number from {part.start} to {last}, "
                f"and the data has {values[wrong][0]:g}"
            )
