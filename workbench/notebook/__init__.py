"""What makes the package behave in a notebook: short errors, a safe Stop button, and nothing shown twice."""
