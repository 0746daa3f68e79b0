"""Element types and arrays, free of xDSL."""
