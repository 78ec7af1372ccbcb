"""What dvc.yaml runs to split, train and score: `python -m pipeline.stages.<name>`."""
