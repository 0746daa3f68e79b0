"""Schedule primitives: rewrites of `tile` loops that keep a kernel's meaning."""
