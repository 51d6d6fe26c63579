"""The tests that metrics cannot decide. Each gives its objections as sentences, and none for a pass."""
