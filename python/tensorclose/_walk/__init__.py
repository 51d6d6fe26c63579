"""The walk through two nested values, which matches their keys and finds their leaves."""
