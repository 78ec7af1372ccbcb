"""Streaming metrics and naive baselines."""
