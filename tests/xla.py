"""Runs the text of a StableHLO module on JAX's CPU client."""

import numpy as np

# By default XLA changes results: it multiplies by reciprocals, and drops roundings to 16 bits.
_LITERALLY = {"xla_allow_excess_precision": False, "xla_disable_hlo_passes": "algsimp"}


def run_in_xla(text, *arrays, literally=False):
    import jax
    from jax._src.interpreters import mlir
    from jax.extend.backend import get_backend, get_compile_options
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo

    client = get_backend("cpu")
    with jax.enable_x64(), mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        main = ir.SymbolTable(module.operation)["main"]
        for argument, array in zip(main.arguments, arrays, strict=True):  # XLA has no `?`.
            with ir.InsertionPoint.at_block_begin(main.entry_block):
                general = stablehlo.ConvertOp(argument.type, argument)
            argument.replace_all_uses_except(general.result, general.operation)
            argument.set_type(ir.RankedTensorType.get(array.shape, argument.type.element_type))
        signature = ir.FunctionType.get([x.type for x in main.arguments], main.type.results)
        main.function_type = ir.TypeAttr.get(signature)
        static = mlir.module_to_bytecode(mlir.refine_polymorphic_shapes(module))
        options = get_compile_options(1, 1, env_options_overrides=_LITERALLY if literally else None)
        program = client.compile_and_load(static, client.devices()[:1], options)
        return list(map(np.asarray, program.execute(list(map(jax.device_put, arrays)))))
