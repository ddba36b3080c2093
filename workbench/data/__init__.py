"""Demonstrations in memory: reading them, checking them, sampling from them, and stepping their envs."""
