"""The records that a back end returns. They merge across chunks and ranks."""
