"""Ops of MLIR and IREE that Tegula does not read, with how to do without them."""

_IN_IREE = "replace IREE's 'util.func' and 'util.return' with 'func.func' and 'return'"
_BY_HAND = "write it with 'tensor.pad', a reshape and 'linalg.transpose'"
_BUFFERIZE = "mlir-opt --one-shot-bufferize=bufferize-function-boundaries"
_IN_LOCAL_MEMORY = "go through a 'workgroup' buffer, or define an instruction"
_OF_THE_LAUNCH = "use the id or the count that 'gpu.launch' gives its body"
_NOT_OUTLINED = "a kernel is a 'func.func' that holds a 'gpu.launch', as before MLIR outlines it"

UNSUPPORTED = {
    "affine.delinearize_index": "run mlir-opt --affine-expand-index-ops first",
    "bufferization.to_memref": f"bufferize the function's arguments too, with {_BUFFERIZE}",
    "linalg.fill_rng_2d": "run mlir-opt --linalg-generalize-named-ops first",
    "memref.reshape": "use 'memref.reinterpret_cast'",
    "memref.transpose": "use 'memref.reinterpret_cast' or 'linalg.transpose'",
    "scf.forall": f"run {_BUFFERIZE} --scf-forall-to-for first",
    "util.func": _IN_IREE,
    **{f"{x}.{name}": _BY_HAND for x in ("linalg", "tensor") for name in ("pack", "unpack")},
    **{f"gpu.{x}": _IN_LOCAL_MEMORY for x in ("all_reduce", "shuffle", "subgroup_reduce")},
    **{f"gpu.{x}": _OF_THE_LAUNCH for x in ("block_dim", "block_id", "grid_dim", "thread_id")},
    **{f"gpu.{x}": _NOT_OUTLINED for x in ("func", "launch_func", "module")},
}
