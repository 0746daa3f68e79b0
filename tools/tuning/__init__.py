"""Searches for the parameters of schedules."""
