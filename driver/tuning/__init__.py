"""Searches for the parameters of schedules, and the results that they leave."""
