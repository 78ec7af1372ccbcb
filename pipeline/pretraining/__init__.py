"""The simulator of series, and the pretraining that makes the shipped weights from it. No real series goes in."""
