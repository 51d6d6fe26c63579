"""Tell whether two tensors are the same, and if not, why."""
