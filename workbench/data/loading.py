"""Where release 0.1 kept these names."""

from workbench.data.reading.loading import load_dataset, read_dataset

__all__ = ["load_dataset", "read_dataset"]
