"""Spectral bases, the frequency-aware block and the conditioners."""
