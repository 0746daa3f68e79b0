"""Native code for the host, through llvmlite."""
