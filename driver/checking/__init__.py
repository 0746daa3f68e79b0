"""Checks a module's numbers: against an expected result, after each pass, and while reducing it."""
