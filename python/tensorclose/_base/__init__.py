"""What every other folder builds on: errors, key paths, dtypes, containers and other libraries."""
