"""Cost models of the array, by which passes place and tile its work."""
