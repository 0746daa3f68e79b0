"""Runs compiled programs from plain tables. Nothing here imports xDSL."""
