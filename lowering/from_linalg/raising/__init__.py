"""Finds the operators of `ccuo` in the loops of a kernel, by their structure alone."""
