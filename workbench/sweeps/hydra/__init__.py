"""All that knows Hydra: composing configs, launchers and other sweepers."""
