"""Mathematics on plain data: index algebra, integer constraints, shapes and graphs."""
