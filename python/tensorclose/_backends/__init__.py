"""The Rust kernel and torch's operators, which answer the same questions with the same records."""
