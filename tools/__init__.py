"""The `tegula` and `tegula-opt` commands."""
