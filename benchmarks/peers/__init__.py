"""ssol beside its peers, on the same windows, threads and scorer: `python -m benchmarks.peers`."""
