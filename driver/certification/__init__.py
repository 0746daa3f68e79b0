"""Holds a back end to the contracts, and keeps the result."""
