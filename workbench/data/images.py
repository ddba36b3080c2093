"""Frames that needn't fit in memory. They are in files, which every process reads a batch at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.arrays import listed
from workbench.data.parts import Part

BLOCK_BYTES = 2**25  # how much of an array is handled at once
DIGEST = np.dtype("S16")

Blocks = Callable[[], Iterable[np.ndarray]]  # each call yields an array's rows from the start, a block at a time


def in_blocks(array: Any, multiple: int = 1) -> Iterator[np.ndarray]:
    """Yield the rows of anything that can be sliced, in blocks whose length is a multiple of `multiple`."""
    row_bytes = max(1, math.prod(array.shape[1:]) * array.dtype.itemsize)
    step = max(1, BLOCK_BYTES // row_bytes // multiple) * multiple
    for start in range(0, array.shape[0], step):
        yield np.asarray(array[start : start + step])


@dataclass(frozen=True)
class FrameFile:
    """A file of frames, followed by a hash of each. It is named after its content, so it never changes."""

    path: Path
    count: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.count * (math.prod(self.shape) + DIGEST.itemsize)

    def is_complete(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.size

    def frames(self, rows: np.ndarray) -> np.ndarray:
        """Consecutive rows are read at once. Reading a batch is three times as fast as mapping the file for it."""
        found, size = np.empty((rows.size, *self.shape), np.uint8), math.prod(self.shape)
        starts = np.flatnonzero(np.diff(rows.ravel(), prepend=-2) != 1).tolist()
        with self._checked_path().open("rb") as file:
            for start, stop in pairwise([*starts, rows.size]):
                file.seek(int(rows.flat[start]) * size)
                file.readinto(found[start:stop].data)
        return found.reshape(*rows.shape, *self.shape)

    def digests(self, rows: np.ndarray) -> np.ndarray:
        """The table is mapped, so that a few rows don't cost a read of them all."""
        table = np.memmap(self._checked_path(), DIGEST, "r", self.count * math.prod(self.shape), (self.count,))
        return np.asarray(table).take(rows)

    def _checked_path(self) -> Path:
        if not self.is_complete():
            raise ValueError(f"The frames in {self.path} were deleted or cut short. Load the data again.")
        return self.path


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """Like a read-only array of uint8 [N, height, width, channels], but only the rows that are indexed are read."""

    files: tuple[FrameFile, ...]
    rows: np.ndarray  # int64 [N]: each frame's index, as if the files were one array
    is_fraction: bool = False  # whether the source had floats from 0 to 1
    channels_first: bool = False  # whether the source had its channels first
    is_shrunk: bool = False  # whether they were loaded with `image_size`

    dtype = np.dtype(np.uint8)
    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.files[0].shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if first is Ellipsis or first is None:
            return self[:][index]
        if rest and not isinstance(first, slice):  # arrays of indices pair up as NumPy pairs them
            wanted, places = np.unique(np.arange(len(self))[first], return_inverse=True)
            return self[wanted][places.reshape(np.shape(self.rows[first])), *rest]
        frames = self._read(np.asarray(self.rows[first]), FrameFile.frames)
        return frames[:, *rest] if rest else frames

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def part(self, is_key: bool = False) -> Part:
        """Describe these frames as a part of an observation."""
        part = Part(self.shape[1:], "image", is_key=is_key, is_shrunk=self.is_shrunk)
        return replace(part, is_fraction=self.is_fraction, channels_first=self.channels_first)

    def select(self, rows: np.ndarray) -> "Images":
        """Select these rows, without reading them."""
        return replace(self, rows=self.rows[rows])

    def digests(self) -> np.ndarray:
        """A hash of each frame, [N], which was taken when it was stored."""
        return self._read(self.rows, FrameFile.digests)

    def _read(self, rows: np.ndarray, read: Callable[[FrameFile, np.ndarray], np.ndarray]) -> np.ndarray:
        if len(self.files) == 1 or not rows.size:
            return read(self.files[0], rows)
        starts = np.cumsum([0, *(file.count for file in self.files)])
        file_indices, like = starts.searchsorted(rows, "right") - 1, read(self.files[0], np.arange(0))
        found = np.empty((*rows.shape, *like.shape[1:]), like.dtype)
        for index in np.unique(file_indices).tolist():
            found[file_indices == index] = read(self.files[index], rows[file_indices == index] - starts[index])
        return found

    def __repr__(self) -> str:
        return f"Images(shape={self.shape}, in {self.files[0].path.parent})"


def count_frames(images: Mapping[str, Images], observations: int | None) -> int:
    """The number of frames that each camera has, which must be that of the vector `observations`, if there are any."""
    counts = {name: len(frames) for name, frames in images.items()}
    if observations is not None:
        counts["the rest of the observation"] = observations
    if len(set(counts.values())) > 1:
        lengths = listed(f"{name} has {count:,}" for name, count in counts.items())
        raise ValueError(f"The observation's parts differ in length: {lengths}. Give each one row for each step.")
    return next(iter(counts.values()))


def join_images(name: str, pieces: Sequence[Images]) -> Images:
    """Concatenate frames, without reading them."""
    if len(shapes := {piece.shape[1:] for piece in pieces}) > 1:
        sizes = " and ".join(" x ".join(map(str, shape)) for shape in sorted(shapes))
        raise ValueError(f"Can't join the images {name}, of {sizes}. Load them with one image_size=(height, width).")
    starts = np.cumsum([0, *(sum(file.count for file in piece.files) for piece in pieces[:-1])])
    rows = np.concatenate([piece.rows + start for piece, start in zip(pieces, starts, strict=True)])
    files = tuple(file for piece in pieces for file in piece.files)
    is_fraction, is_shrunk = any(each.is_fraction for each in pieces), any(each.is_shrunk for each in pieces)
    return Images(files, rows, is_fraction, pieces[0].channels_first, is_shrunk)
