"""The default model for filling gaps."""
