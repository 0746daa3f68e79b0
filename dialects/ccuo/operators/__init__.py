"""The contracts, by family."""
