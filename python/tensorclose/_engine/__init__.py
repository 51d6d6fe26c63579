"""The judge of a leaf, and the order of work for one call."""
