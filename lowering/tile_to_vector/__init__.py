"""Conversions that carry out the marks of `tile`, and leave upstream vector IR."""
