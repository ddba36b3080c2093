"""Describes a dataset: as values for JSON, in words, and as HTML."""

from __future__ import annotations

import html
from collections import Counter
from typing import TYPE_CHECKING, Any

from workbench.data.arrays import counted, listed
from workbench.data.parts import in_words, is_plain
from workbench.notebook.display import LITERAL

if TYPE_CHECKING:
    from workbench.data.episodes import Episodes


def summary(data: Episodes) -> dict[str, Any]:
    returns = data.returns
    return {
        "steps": len(data),
        "episodes": data.num_episodes,
        "obs_dim": data.obs_dim,
        "parts": {name: list(part.shape) for name, part in data.parts.items()},
        "discrete": data.discrete,
        "action_kind": data.action_kind,
        **({"num_actions": data.num_actions} if data.discrete else {"action_dim": data.action_dim}),
        "action_labels": data.action_labels and list(data.action_labels),
        "env": data.env,
        "mean_return": float(returns.mean()) if len(returns) else None,
        "success_rate": float(data.successes.mean()) if data.successes is not None and len(data) else None,
        "terminated": int(data.terminated.sum()),
        "splits": {name: len(members) for name, members in data.splits.items()},
    }


def overview(data: Episodes) -> dict[str, str]:
    rows = {
        "steps": f"{len(data):,}" + (f", at {data.fps:g} a second" if data.fps else ""),
        "episodes": "none: bare (observation, action) pairs",
    }
    if data.num_episodes:
        lengths = " to ".join(f"{steps:,}" for steps in sorted({data.lengths.min(), data.lengths.max()}))
        rows["episodes"] = (
            f"{data.num_episodes:,}, of {lengths} step{'s' * (lengths != '1')}; {data.terminated.sum():,} terminated"
        )
    if len(returns := data.returns):
        rows["return"] = f"mean {returns.mean():,.2f}, from {returns.min():,.2f} to {returns.max():,.2f}"
    if data.successes is not None and len(data):
        rows["success"] = f"{data.successes.sum():,} of {counted(data.num_episodes, 'episode')}"
    if data.tasks:
        tasks = Counter(data.tasks).most_common()
        rows["tasks" if tasks[1:] else "task"] = listed((f"{text!r} ({count:,})" for text, count in tasks), 6)
    counts = {"image": len(data.images), "value": data.obs_dim}
    rows["observation"] = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    if not is_plain(data.parts):
        rows["observation"] += f": {in_words(data.parts)}"
    if data.choices:
        sizes = listed(len(classes) for classes in data.choices)
        rows["action"] = f"{counted(len(data.choices), 'choice')} per step, of {sizes} classes"
    elif data.discrete:
        rows["action"] = f"one of {listed(data.classes)}"
    else:
        rows["action"] = counted(data.action_dim, "continuous value")
    rows["env"] = str(data.env_source or "none, so no rollouts")
    if data.sources:
        rows["columns"] = data.sources
    if data.splits:
        rows["splits"] = listed(f"{name} ({len(members)})" for name, members in data.splits.items())
    return rows


def to_html(data: Episodes) -> str:
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    rows = {"Episodes": data.name or "", **overview(data)}.items()
    body = "".join(f"<tr>{cell('th', key)}{cell('td', html.escape(text))}</tr>" for key, text in rows)
    return LITERAL.format(f"<table>{body}</table>")
