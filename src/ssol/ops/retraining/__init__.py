"""What a run of a feed decides and does."""
