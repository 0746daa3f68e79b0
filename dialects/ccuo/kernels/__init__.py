"""The kernels that are too long to stand in a contract, or that several contracts share."""
