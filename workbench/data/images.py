"""Frames that needn't fit in memory. They are written once to a file in the cache, which every process then maps."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.data.parts import Part
from workbench.data.pixels import are_fractions, has_channels_first, to_frames

BLOCK_BYTES = 2**25  # how much of an array is handled at once
DIGEST = np.dtype("S16")

Blocks = Callable[[], Iterable[np.ndarray]]  # yields an array's rows, some at a time, afresh at each call


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("WORKBENCH_CACHE") or user_cache_dir("bc-workbench")).expanduser().absolute() / "images"


def in_blocks(array: Any, multiple: int = 1) -> Iterator[np.ndarray]:
    """The rows of anything that can be sliced, in blocks of some `multiple` of rows."""
    row_bytes = max(1, math.prod(array.shape[1:]) * array.dtype.itemsize)
    step = max(1, BLOCK_BYTES // row_bytes // multiple) * multiple
    for start in range(0, array.shape[0], step):
        yield np.asarray(array[start : start + step])


@dataclass(frozen=True)
class FrameFile:
    """The frames, and after them a digest of each. The file is named after its content, so it never changes."""

    path: Path
    count: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.count * (math.prod(self.shape) + DIGEST.itemsize)

    def is_whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.size

    def frames(self) -> np.ndarray:
        return self._mapped(np.dtype(np.uint8), 0, (self.count, *self.shape))

    def digests(self) -> np.ndarray:
        return self._mapped(DIGEST, self.count * math.prod(self.shape), (self.count,))

    def _mapped(self, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        """Mapped for one read only, so that the pages stay the system's and never pile up in this process."""
        try:
            return np.asarray(np.memmap(self.path, dtype, "r", offset, shape))
        except (FileNotFoundError, ValueError):
            raise ValueError(f"The frames in {self.path} were deleted or cut short. Load the data again.") from None


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """Like a read-only array of uint8 [N, height, width, channels], but only the rows that are indexed are read."""

    files: tuple[FrameFile, ...]
    rows: np.ndarray  # int64 [N]: each frame's place in the files, counted through them in turn
    is_fraction: bool = False  # whether the source had brightnesses from 0 to 1
    channels_first: bool = False  # whether it had its channels first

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
        """The part of an observation that these frames are."""
        shape = self.shape[1:]
        return Part(shape, "image", is_key=is_key, is_fraction=self.is_fraction, channels_first=self.channels_first)

    def select(self, rows: np.ndarray) -> "Images":
        """These rows, still unread."""
        return replace(self, rows=self.rows[rows])

    def digests(self) -> np.ndarray:
        """A hash of each frame, [N], which was taken when it was stored."""
        return self._read(self.rows, FrameFile.digests)

    def _read(self, rows: np.ndarray, contents: Callable[[FrameFile], np.ndarray]) -> np.ndarray:
        if len(self.files) == 1 or not rows.size:
            return contents(self.files[0]).take(rows, axis=0)
        starts = np.cumsum([0, *(file.count for file in self.files)])
        owners, like = starts.searchsorted(rows, "right") - 1, contents(self.files[0])
        found = np.empty((*rows.shape, *like.shape[1:]), like.dtype)
        for owner in np.unique(owners).tolist():
            found[owners == owner] = contents(self.files[owner])[rows[owners == owner] - starts[owner]]
        return found

    def __repr__(self) -> str:
        return f"Images(shape={self.shape}, in {self.files[0].path.parent})"


def join_images(name: str, pieces: Sequence[Images]) -> Images:
    """One after another, without reading any."""
    if len(shapes := {piece.shape[1:] for piece in pieces}) > 1:
        sizes = " and ".join(" x ".join(map(str, shape)) for shape in sorted(shapes))
        raise ValueError(f"Can't join the images {name}, of {sizes}. Resize them to one size.")
    starts = np.cumsum([0, *(sum(file.count for file in piece.files) for piece in pieces[:-1])])
    rows = np.concatenate([piece.rows + start for piece, start in zip(pieces, starts, strict=True)])
    files = tuple(file for piece in pieces for file in piece.files)
    return Images(files, rows, any(piece.is_fraction for piece in pieces), pieces[0].channels_first)


class FrameWriter:
    """Writes frames to the cache as they come. Closing it before `finish` leaves nothing behind."""

    def __init__(self) -> None:
        self._draft = cache_folder() / f".{uuid.uuid4().hex}.tmp"
        self._digests: list[bytes] = []
        self._shape: tuple[int, ...] = ()
        with _writing():
            self._draft.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._draft.open("wb")

    def add(self, frames: np.ndarray) -> None:
        """uint8 [N, height, width, channels]."""
        self._shape = self._shape or frames.shape[1:]
        if frames.shape[1:] != self._shape:
            raise ValueError(f"frame {len(self._digests)} is {frames.shape[1:]}, and those before are {self._shape}")
        frames = np.ascontiguousarray(frames)
        self._digests += [hashlib.sha256(frame).digest()[: DIGEST.itemsize] for frame in frames]
        with _writing():
            self._file.write(frames.reshape(-1).data)

    def finish(self) -> Images:
        if not self._digests:
            raise ValueError("there are no frames")
        digests = b"".join(self._digests)
        name = hashlib.sha256(repr(self._shape).encode() + digests).hexdigest()[:32]
        file = FrameFile(self._draft.with_name(f"{name}.frames"), len(self._digests), self._shape)
        with _writing():
            if not file.is_whole():
                self._file.write(digests)
                self._file.flush()
                os.fsync(self._file.fileno())  # or a crash could leave a file of the right name and size, but blank
                self._file.close()
                self._draft.replace(file.path)
        return Images((file,), np.arange(file.count))

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self._file.close()
        self._draft.unlink(missing_ok=True)


class CacheError(ValueError):
    """The cache can't be written, which is no fault of the data's."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CacheError(
            f"Can't write the frames to {cache_folder()}: {error.strerror}. Make room there, or set the environment "
            "variable WORKBENCH_CACHE to another folder."
        ) from None


def store_images(name: str, blocks: Blocks, key: str | None = None) -> Images:
    """The images that `blocks` yields, in the cache. Once stored under a `key`, they aren't read again.

    So a key must change whenever the images may have.
    """
    note = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json" if key else None
    if note and (images := _recall(note)):
        return images
    is_fraction, channels_first = all(map(are_fractions, blocks())), False
    with closing(FrameWriter()) as writer:
        for block in blocks():
            channels_first = has_channels_first(block.shape[1:])
            for piece in in_blocks(block):
                with _about(name):
                    writer.add(to_frames(piece, is_fraction))
        with _about(name):
            images = replace(writer.finish(), is_fraction=is_fraction, channels_first=channels_first)
    if note:
        (file,) = images.files
        with _writing():
            note.write_text(json.dumps([file.path.name, file.count, file.shape, is_fraction, channels_first]))
    return images


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except CacheError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}. Convert the images, or leave them out with observations=[...].") from None


def _recall(note: Path) -> Images | None:
    """None if the note or its frames are missing or incomplete."""
    try:
        name, count, shape, is_fraction, channels_first = json.loads(note.read_bytes())
    except (OSError, ValueError):
        return None
    file = FrameFile(note.with_name(name), count, tuple(shape))
    return Images((file,), np.arange(count), is_fraction, channels_first) if file.is_whole() else None


def cache_notice(images: Iterable[Images]) -> tuple[str, ...]:
    """Where these frames are, and how to be rid of them. Nothing, if there are none."""
    files = {file for each in images for file in each.files}
    if not files:
        return ()
    return (
        f"The frames are kept in {next(iter(files)).path.parent} ({sum(file.size for file in files) / 1e6:,.1f} MB). "
        "To free the space, delete that folder when the data is no longer in use; loading the data writes it again.",
    )
