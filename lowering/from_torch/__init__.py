"""Imports PyTorch's graphs of ATen operators as `ccuo` graphs with static shapes."""
