"""Paths, and what can be asked of them."""
