"""Fit, forecast, impute, backtest, save and load: joins tables to tensors."""
