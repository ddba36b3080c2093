"""Everything that knows Hydra: from overrides to runs in the store."""
