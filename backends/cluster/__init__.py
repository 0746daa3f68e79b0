"""Runs a program on the simulated devices of a cluster, in the NPU simulator's event engine."""
