"""Plots, live curves and the report. Each draws a table that the user can have too."""
