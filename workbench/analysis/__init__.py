"""From runs to conclusions: tables, statistics, plots and the report."""
