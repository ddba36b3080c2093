"""An audit in sentences, for `workbench inspect`."""

import numpy as np

from workbench.data.arrays import counted
from workbench.data.audit.faults import Audit
from workbench.data.episode_names import episode_name

MOST_LISTED = 30


def in_words(audit: Audit) -> str:
    data, measures = audit.data, audit.measures

    def median(name: str) -> str:
        steps = round(float(np.nanmedian(measures[name])))
        return counted(steps, "step") + (f" ({steps / data.fps:.2f} s)" if data.fps else "")

    lines = [
        f"Audit: {len(audit.faults):,} of {counted(data.num_episodes, 'episode')} suspect. data.audit() has them all."
    ]
    listed = list(audit.faults.items())[:MOST_LISTED]
    lines += [f"  episode {episode_name(data, episode):<4} {fault.reason}" for episode, fault in listed]
    if np.isfinite(measures["lag"]).any():
        lines.append(f"  {'usual lag':<12} {median('lag')} from the action to the observation")
    lines.append(f"  {'usually idle':<12} {median('idle_start')} at the start, and {median('idle_end')} at the end")
    return "\n".join(lines)
