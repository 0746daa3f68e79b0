"""The targets, and the runtime that they share."""
