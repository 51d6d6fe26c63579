"""The kinds of leaf, each with its own comparison."""
