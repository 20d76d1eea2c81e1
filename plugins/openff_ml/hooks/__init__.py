"""Hooks into other programs, each of which needs that program installed."""
