"""What trains a cohort of runs for an epoch."""
