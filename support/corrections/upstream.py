"""Ops of MLIR and IREE that Tegula does not read, with how to do without them."""

_IN_IREE = "replace IREE's 'util.func' and 'util.return' with 'func.func' and 'return'"
_BY_HAND = "write it with 'tensor.pad', a reshape and 'linalg.transpose'"
_BUFFERIZE = "mlir-opt --one-shot-bufferize=bufferize-function-boundaries"

UNSUPPORTED = {
    "affine.delinearize_index": "run mlir-opt --affine-expand-index-ops first",
    "bufferization.to_memref": f"bufferize the function's arguments too, with {_BUFFERIZE}",
    "linalg.fill_rng_2d": "run mlir-opt --linalg-generalize-named-ops first",
    "memref.reshape": "use 'memref.reinterpret_cast'",
    "memref.transpose": "use 'memref.reinterpret_cast' or 'linalg.transpose'",
    "scf.forall": f"run {_BUFFERIZE} --scf-forall-to-for first",
    "util.func": _IN_IREE,
    **{f"{x}.{name}": _BY_HAND for x in ("linalg", "tensor") for name in ("pack", "unpack")},
}
