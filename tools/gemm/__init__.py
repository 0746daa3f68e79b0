"""The NPU's GEMM by itself, for `tegula gemm`: its design, and the check of its numbers."""
