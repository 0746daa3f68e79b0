"""NPU designs by themselves, outside a model: simulating one, and deriving one for a GEMM."""
