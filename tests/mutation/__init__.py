"""Breaks Tegula's own passes, to see how many faults `--check-each` traces to them."""
