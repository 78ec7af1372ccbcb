"""Files and DataFrames to a regular panel, and back."""
