"""Closed-form forecasts of a batch of series, for the prior to weigh. In NumPy, whose small operations are quicker."""
