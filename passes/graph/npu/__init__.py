"""Places matrix products on an NPU's array, and brings them into the form that it takes."""
