"""Tensors on a GPU or another device: the verdict is reached there, and all else on the host."""
