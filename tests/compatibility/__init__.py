"""What each release stored and offered, which every later one must still take."""
