"""The results page, written from `metrics/` alone. Whatever has no result reads "not run"."""
