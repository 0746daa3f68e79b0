"""Rewrites of `ccuo` graphs."""
