"""Finding the notebook's kernel, and controlling what it shows below a cell."""

import sys
import warnings
import weakref
from typing import Any, TypeVar

Value = TypeVar("Value")

LITERAL = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'  # stops Jupyter from typesetting $...$

# Importing Optuna or timm in a notebook asks the user to install ipywidgets, for bars that are never shown.
warnings.filterwarnings("ignore", "IProgress not found")


class Prose(str):
    """Text that shows as it reads, without quotes or escapes. A notebook shows its `html`, if it has any."""

    html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self.html


def kernel() -> Any:
    """IPython's shell if this process is a notebook's kernel, and otherwise None. It never imports IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def already_shown(value: Value) -> Value:
    """Keep the running cell from showing `value` as its result, since a plot or a summary has shown it."""
    if shell := kernel():
        printers = shell.display_formatter.ipython_display_formatter.singleton_printers
        printers[id(value)] = lambda _: None
        forget = weakref.finalize(value, printers.pop, id(value), None)  # before another object gets its id

        def after_cell(_: object) -> None:
            shell.events.unregister("post_run_cell", after_cell)
            forget()

        shell.events.register("post_run_cell", after_cell)
    return value
