"""The exceptions that a reader is known to turn into trouble. Any other would be a bug in disguise."""

# By the innermost function of ours through which they come.
_FORESEEN = {
    # `pickletools` refuses an opcode, or the pickle leaves more or less than one value.
    "opcodes.unpickled": (ValueError,),
    # The stack, the marks or the memo lack what an opcode takes, or that is of the wrong kind.
    "opcodes._Machine": (IndexError, KeyError, AttributeError, TypeError),
    "torch_quantized._along": (ValueError,),
    "torch_sparse._load": (RuntimeError,),
    "gguf_files._load": (NotImplementedError,),
}


def is_foreseen(error, place, is_refused):
    """`is_refused` says whether a reader has put the error in its own words."""
    if isinstance(error, OSError) and error.errno:
        return True
    return is_refused and isinstance(error, _FORESEEN.get(".".join(place.split(".")[:2]), ()))
