"""The `tensor_snapshot` fixture, and the run that updates its files."""
