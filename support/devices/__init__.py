"""Descriptions of the machines that Tegula compiles for."""
