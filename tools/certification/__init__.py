"""Holds a back end to the contracts, and writes its certificate."""
