"""Names an episode in a message. Methods take its index, and the user's own file may know it by another id."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from workbench.data.categories import as_text

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes


def id_texts(ids: np.ndarray) -> tuple[str, ...]:
    texts = np.datetime_as_string(ids, "auto") if ids.dtype.kind == "M" else ids
    return tuple(map(as_text, texts.tolist()))


def episode_name(data: Episodes, index: int) -> str:
    """Such as "6", or "6 (id 7)"."""
    own = data.episode_ids[index] if data.episode_ids else str(index)
    return own if own == str(index) else f"{index} (id {own})"


def has_other_ids(data: Episodes) -> bool:
    return any(own != str(index) for index, own in enumerate(data.episode_ids or ()))
