"""Where release 0.1 kept these names."""

from workbench.analysis.views.report import write_report

__all__ = ["write_report"]
