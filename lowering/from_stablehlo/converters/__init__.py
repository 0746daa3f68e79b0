"""A converter for each op, by family."""
