"""The dialects, from the graph of operators down to the NPU's array."""
