"""The contracts, by family. Every module here is loaded when it is needed."""
