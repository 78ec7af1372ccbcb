"""Bases, the frequency-aware block and its folded form."""
