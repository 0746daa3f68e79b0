"""Each argument of each public function, of each wrong kind, is taken or gives a TegulaError."""

import inspect

import numpy as np
import pytest
from harness import model_of

import tegula
from tegula import kernel, passes

WRONG = [None, -1, 2.5, True, "", "nonsense", b"x", [], [None], [[1]], {1: 2}, {"x": None}, object(), np.zeros(2), len]  # fmt: skip
X = np.ones((4, 8), np.float32)
DESIGN = "aie.device(npu1) { aie.runtime_sequence(%a: memref<4xi32>) { } }"


def onnx_model():
    return model_of("(float[4,8] x) => (float[4,8] y) { y = Relu(x) }")


def model():
    return tegula.compile(onnx_model(), target="reference")


def loops():
    return kernel.trace(lambda a: (a * 2).copy("t").sum(axis=1), X)


def steps():
    return tegula.pipeline("decompose,fuse")


def in_kernel(function):
    """Traces a call of it, and enters or iterates over what it gives."""

    def call(*arguments, **named):
        def body(a):
            made = function(*arguments, **named)
            if hasattr(made, "__enter__"):
                with made:
                    a[0, 0] = 0
            elif inspect.isgenerator(made):
                for _ in made:
                    a[0, 0] = 0

        return kernel.trace(body, X)

    call.__signature__ = inspect.signature(function)
    return call


CALLS = {
    "compile": lambda: (tegula.compile, [onnx_model()], {"target": "reference"}),
    "read": lambda: (tegula.read, [onnx_model()], {}),
    "load": lambda: (tegula.load, [model().save("m.tgm") or "m.tgm"], {}),
    "apply": lambda: (tegula.apply, [tegula.read(onnx_model()), "cse"], {}),
    "pipeline": lambda: (tegula.pipeline, ["cse"], {}),
    "devices": lambda: (tegula.devices, ["cpu"], {}),
    "simulate": lambda: (tegula.simulate, [DESIGN], {}),
    "pack_buffers": lambda: (tegula.pack_buffers, [[(0, 1, 8)]], {}),
    "Precision": lambda: (tegula.Precision, ["int8"], {}),
    "Target": lambda: (tegula.Target, [], {"name": "t", "schema_version": 1, "operators": {}}),
    "Model.run": lambda: (model().run, [{"x": X}], {}),
    "Model.profile": lambda: (model().profile, [{"x": X}], {}),
    "Model.save": lambda: (model().save, ["m.tgm"], {}),
    "Model.state": lambda: (model().state, [], {}),
    "Pipeline.insert": lambda: (steps().insert, ["cse"], {"before": "fuse"}),
    "Pipeline.skip": lambda: (steps().skip, ["fuse"], {}),
    "Pipeline.start": lambda: (steps().start, [], {"before": "fuse"}),
    "Pipeline.stop": lambda: (steps().stop, [], {"before": "fuse"}),
    "kernel.trace": lambda: (kernel.trace, [lambda a: a + 1, X], {}),
    "kernel.read": lambda: (kernel.read, [str(loops())], {}),
    "kernel.empty": lambda: (kernel.empty, [4, "f32"], {}),
    "kernel.schedule": lambda: (kernel.schedule, ["unused"], {}),
    "kernel.buffer": lambda: (in_kernel(kernel.buffer), ["t", (2,), "f32"], {}),
    "kernel.loop": lambda: (in_kernel(kernel.loop), ["i", 0, 4, 1], {}),
    "kernel.when": lambda: (in_kernel(kernel.when), [True], {}),
    "kernel.erf": lambda: (in_kernel(kernel.erf), [1.0], {}),
    "kernel.Instruction": lambda: (kernel.Instruction, ["mine", None, []], {}),
    "kernel.Form": lambda: (kernel.Form, ["sse2"], {}),
    "kernel.Operand": lambda: (kernel.Operand, [], {}),
    "kernel.Registers": lambda: (kernel.Registers, ["mine", 8, 64], {}),
    "passes.op": lambda: (passes.op, ["add", "x", "y"], {}),
    "passes.value": lambda: (passes.value, ["x"], {}),
    "passes.constant": lambda: (passes.constant, ["x"], {}),
    "passes.scalar": lambda: (passes.scalar, ["x"], {}),
    "passes.either": lambda: (passes.either, ["x", "y"], {}),
    "passes.rule": lambda: (passes.rule, [passes.op("add")], {}),
    "passes.operator": lambda: (passes.operator, [None], {}),
    "passes.register": lambda: (passes.register, [lambda module: None], {"name": "mine"}),
    "passes.apply_patterns": lambda: (passes.apply_patterns, [tegula.read(onnx_model()), []], {}),
    "passes.Tolerance": lambda: (passes.Tolerance, [], {}),
} | {
    f"Kernel.{name}": lambda name=name, given=given: (getattr(loops(), name), given, {})
    for name, given in {
        "accumulate_in_place": ["total"],
        "advice": [],
        "apply": [""],
        "auto_schedule": [],
        "bind": ["i"],
        "buffers": ["t"],
        "compile": [],
        "dependences": ["i"],
        "distribute": ["i"],
        "emit": ["llvm"],
        "fuse": ["t"],
        "instructions": [],
        "interpret": [X],
        "licm": [],
        "loops": ["i"],
        "merge": ["t.i"],
        "multiversion": ["i"],
        "pad": ["i"],
        "pad_with_zeros": ["i"],
        "peel": ["i"],
        "pipeline": ["i"],
        "precompute": ["t"],
        "prefetch": ["t", "j"],
        "reorder": ["t.j", "t.i"],
        "round_up": ["i"],
        "skew": ["j"],
        "specialize": ["n < 4"],
        "stage": ["t"],
        "tensorize": ["j", "dot.i16"],
        "tile": [{"i": 2}],
        "undo": [],
        "unroll": ["i"],
        "unroll_and_jam": ["i", 2],
        "vectorize": ["t.j"],
        "widen": ["t", "f64"],
    }.items()
}


def spoilt(function, given, named):
    """The arguments with one changed, for each parameter and each wrong value."""
    signature = inspect.signature(function)
    bound = signature.bind_partial(*given, **named).arguments
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    required = {
        p.name: "i" for p in parameters if p.kind == p.KEYWORD_ONLY and p.default is p.empty
    }
    for parameter in parameters:
        for value in WRONG:
            call = signature.bind_partial()
            call.arguments.update(required | bound)
            call.apply_defaults()
            is_rest = parameter.kind == parameter.VAR_POSITIONAL
            call.arguments[parameter.name] = (value,) if is_rest else value
            call.arguments = {name: call.arguments[name] for name in signature.parameters}
            yield f"{parameter.name}={value!r}", call


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_argument_gives_no_traceback(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, given, named = CALLS[name]()
    escaped = []
    for label, call in spoilt(function, given, named):
        try:
            function(*call.args, **call.kwargs)
        except tegula.TegulaError as error:
            if " raised " in error.message:
                escaped.append(f"{label}: {error.message}")
        except Exception as error:
            escaped.append(f"{label}: {error!r}")
    assert not escaped, "\n".join(escaped)
