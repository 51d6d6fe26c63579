"""DTensors. Only `groups` is imported before one is compared, or a caller asks for a collective verdict."""
