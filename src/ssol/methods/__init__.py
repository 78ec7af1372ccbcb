"""One folder or file a model: each builds itself, lists its steps and samples."""
