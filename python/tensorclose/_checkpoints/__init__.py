"""Files of named tensors, opened without reading the tensors."""
