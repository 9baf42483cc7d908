"""Speed, as a ratio to a rival in the same run. Run `python -m benchmarks [name ...]`."""
