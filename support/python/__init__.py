"""Python's own machinery: imports, arguments, memory, threads and forks."""
