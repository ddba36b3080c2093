"""Networks, action heads, stacks of networks, and the saved policy."""
