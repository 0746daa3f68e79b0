"""The contracts, by family. Every module here is loaded."""
