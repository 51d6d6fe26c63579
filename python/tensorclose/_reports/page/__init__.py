"""A report as HTML, for a notebook or a file. It has no script, and loads nothing."""
