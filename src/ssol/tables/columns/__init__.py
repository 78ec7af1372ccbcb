"""Which rows and columns are ids, channels and known columns."""
