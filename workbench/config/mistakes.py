"""Helping with a name that is nearly right."""

import difflib
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

NEAR = 0.75  # the share of their letters that two names have in common
MOST_NEIGHBOURS = 2000  # of a mistyped path, that are looked at


class NotFound(ValueError, KeyError, IndexError):
    """A mistaken key or index. It is a ValueError as every mistake is, and also what a failed look-up raises."""

    __str__ = ValueError.__str__  # a KeyError puts its message in quotes


def did_you_mean(given: object, names: Iterable[object], dotted: bool = True) -> str:
    """A question that follows a sentence, or nothing if no name is near.

    Where the names are `dotted`, their last parts count too: `lr` is near to `optimizer.lr`.
    """

    def likeness(name: str) -> float:
        forms = [(wanted, name.lower())]
        if dotted:
            forms.append((wanted.rpartition(".")[2], name.lower().rpartition(".")[2]))
        return max(_likeness(*pair) - 0.01 * index for index, pair in enumerate(forms))

    wanted = str(given).lower()
    scores = {name: likeness(name) for name in map(str, names) if name != str(given)}
    best = max([NEAR, *scores.values()])
    near = [name for name, score in scores.items() if score == best]
    return f" Did you mean {' or '.join(near)}?" if 0 < len(near) <= 3 else ""


def _likeness(given: str, name: str) -> float:
    ratio = difflib.SequenceMatcher(None, given, name).ratio()
    is_jumbled, is_start = sorted(given) == sorted(name), len(given) > 3 and name.startswith(given)
    return max(ratio, NEAR + 0.1) if is_jumbled or is_start else ratio


def similar_path(path: str | os.PathLike[str], others: Iterable[str] = ()) -> str:
    """The same for a path that doesn't exist, going by the first of its names that is missing, or by `others`."""
    missing = Path(path).expanduser()
    while not os.path.exists(missing.parent) and missing.parent != missing:
        missing = missing.parent
    try:
        names = [entry.name for entry in islice(missing.parent.iterdir(), MOST_NEIGHBOURS)]
    except OSError:
        names = []
    return did_you_mean(missing.name, [*names, *others], dotted=False)
