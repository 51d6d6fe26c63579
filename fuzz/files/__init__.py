"""Coverage-guided fuzzing of the readers of files. docs/formats.md says how to run it."""
