"""Importers, and conversions from one level to the next."""
