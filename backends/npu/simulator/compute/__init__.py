"""The cores: their control code, and the functions that it calls."""
