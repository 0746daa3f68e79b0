"""Events, memory and locks, and the checks of what orders the accesses."""
