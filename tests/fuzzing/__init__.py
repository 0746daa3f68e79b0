"""Seeded random tests. Each has a short run in the suite, and runs for longer as a script."""
