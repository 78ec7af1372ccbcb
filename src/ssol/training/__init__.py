"""Windows and masks, the training loop, its steps and calibration."""
