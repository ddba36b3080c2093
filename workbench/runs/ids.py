"""A run's id: a hash of what decides its result."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from workbench.runs.store import DATA_SOURCE, HOUSEKEEPING, flatten

# Raise this in a release that changes what a config computes. Older runs still load, but are not reused.
COMPUTATION = 1


def run_id(config: Mapping[str, Any], data_fingerprint: str, code_fingerprint: str | None) -> str:
    """Null keys are left out, so a key added later with a default of null changes no id."""
    keys = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in flatten(config).items()
        if value is not None and key not in (*HOUSEKEEPING, *DATA_SOURCE, "dataset.env")
    }
    text = json.dumps([COMPUTATION, keys, data_fingerprint, code_fingerprint], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
