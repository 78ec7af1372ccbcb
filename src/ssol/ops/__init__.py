"""MLflow tracking, retraining and serving. Needs the extra `pipeline`."""
