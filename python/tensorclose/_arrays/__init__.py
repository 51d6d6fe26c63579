"""Tensors and arrays of every kind, and how they come apart into dense ones."""
