"""Coverage-guided fuzzing of the readers of files. docs/design.md says how to run it."""
