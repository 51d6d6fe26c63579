"""The `tensorclose` command."""
