"""One outcome for all ranks of a process group. Only `groups` is imported before a caller asks for that."""
