"""PyTorch's own samples of its operators (OpInfo), compiled and compared with eager PyTorch.

    python -m fuzzing.opinfo                      # every sample, in every type; this takes hours
    python -m fuzzing.opinfo --samples 8 --seed 3 --way export --target cpu add nn.functional

A sample also runs with NaN, infinity and large integers among its elements. What eager PyTorch
refuses must be refused. Samples that need an operator which Tegula leaves to PyTorch are skipped.
"""

import argparse
import collections
import contextlib
import logging
import math
import random
import sys
import warnings
from dataclasses import dataclass, replace
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import tegula
import tegula.pytorch
from tegula import TegulaError
from tegula.lowering.from_torch.decompositions import decompositions
from tegula.lowering.from_torch.importer import CONVERTERS
from tegula.lowering.from_torch.tensors import DTYPES, array_of, tensor_of

BATCH = 24  # Samples in one compile.
LARGEST = 5000  # Elements in a sample, beyond which it only costs time.
RELATIVE = {torch.float64: 1e-7, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}

# Operators whose results PyTorch itself leaves open, so that there is nothing to compare with.
UNSPECIFIED = dict.fromkeys(
    ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    "the elements are not initialised",
)
# Their kernels multiply out (x - mean) scale, so an infinite scale gives NaN where the definition
# gives infinity. Only x gets special values there.
MULTIPLIED_OUT = "batch_norm", "instance_norm", "group_norm"


@dataclass
class Case:
    name: str
    function: object
    arguments: object  # Input, args and kwargs.
    kind: str
    expected: object = None  # Eager's results, or its exception.
    layouts: object = None

    def __str__(self):
        def brief(x):
            return f"{x.dtype}{list(x.shape)}".removeprefix("torch.")

        return (
            f"{self.name} ({self.kind}) {pytree.tree_map_only(torch.Tensor, brief, self.arguments)}"
        )

    @property
    def tensors(self):
        return [x for x in pytree.tree_leaves(self.arguments) if torch.is_tensor(x)]

    def call(self, tensors):
        """The tensors that it gives for the next few of these."""
        first, args, kwargs = pytree.tree_map_only(
            torch.Tensor, lambda _: next(tensors), self.arguments
        )
        return [
            y
            for y in pytree.tree_leaves(self.function(first, *args, **kwargs))
            if torch.is_tensor(y)
        ]


class Coverage(TorchDispatchMode):
    """Notes whether an eager call needs only what Tegula compiles."""

    is_ours = True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        is_known = op.name() in CONVERTERS or op in decompositions() or op._schema.is_mutable
        is_known |= op.name() in ("aten::native_batch_norm", "aten::lift_fresh")
        self.is_ours &= is_known and torch.Tag.nondeterministic_seeded not in op.tags
        return op(*args, **(kwargs or {}))


def with_edges(x, chance):
    """With some of the values that implementations get wrong."""
    if x.is_floating_point():
        edges = [math.nan, math.inf, -math.inf, 0.0, -0.0, -1.0]
    elif x.dtype == torch.bool:
        return x
    else:
        limits = torch.iinfo(x.dtype)
        edges = [0, limits.max, limits.max - 1, limits.max // 2 + 2, limits.min + 1]
    values = x.flatten().tolist()
    for n in chance.sample(range(len(values)), min(len(values), 1 + len(values) // 8)):
        values[n] = chance.choice(edges)
    return torch.tensor(values, dtype=x.dtype).view(x.shape)


def topk(x, k, dim=-1, largest=True, *_, **__):
    """PyTorch does not say which of equal elements it takes, so indices count by what they name."""
    values, indices = torch.topk(x, k, dim, largest)
    return values, x.gather(dim, indices)


def listed(samples):
    """PyTorch seeds every kind of device for each sample, and formats the whole stack for each."""
    with mock.patch("torch.manual_seed", torch.default_generator.manual_seed):
        return list(samples)


def cases_of(op, count, chance):
    """About `count` of them, in as many types, or all if that is None."""
    name = f"{op.name}.{op.variant_test_name}".strip(".")
    dtypes = [x for x in DTYPES.values() if x in op.supported_dtypes("cpu")]

    def some(samples, number):
        return samples if count is None else chance.sample(samples, min(number, len(samples)))

    def case(sample, kind):
        return Case(
            name,
            topk if name == "topk" else op.op,
            (sample.input, sample.args, sample.kwargs),
            kind,
        )

    dtypes = some(dtypes, count)
    for dtype in dtypes:
        for sample in some(
            listed(op.sample_inputs("cpu", dtype)), math.ceil((count or 1) / len(dtypes))
        ):
            plain, edgy = case(sample, "plain"), case(sample, "edges")
            yield from some([plain, edgy], 1)
    if op.error_inputs_func:
        for error in some(listed(op.error_inputs("cpu")), math.ceil((count or 1) / 4)):
            yield case(error.sample_input, "error")


def prepared(case, chance):
    """Runs it in eager PyTorch. False if it is not for Tegula."""
    tensors = case.tensors
    if (
        not all(map(is_dense, tensors))
        or sum(x.numel() for x in tensors) > LARGEST
        or "out" in case.arguments[2]
    ):
        return False
    if case.kind == "edges":
        with contextlib.suppress(Exception), Coverage() as coverage:  # LAPACK may die of a NaN.
            case.call(x.clone() for x in tensors)
        if not (coverage.is_ours and tensors):
            return False
        first = tensors[0]
        share = 0 if any(name in case.name for name in MULTIPLIED_OUT) else 0.5

        def changed(x):
            is_operand = x.dtype == first.dtype and (
                x.is_floating_point() or x.shape == first.shape
            )
            return (
                with_edges(x, chance)
                if x is first or (is_operand and chance.random() < share)
                else x
            )

        case.arguments = pytree.tree_map_only(torch.Tensor, changed, case.arguments)
    inputs = copies(case.tensors)
    with Coverage() as coverage:
        try:
            case.expected = case.call(iter(inputs))
        except Exception as error:
            case.expected = error
            return coverage.is_ours and "not implemented for" not in str(error)
    if not (coverage.is_ours and case.expected and all(map(is_dense, case.expected))):
        return False
    case.layouts = [layout(y, inputs) for y in case.expected]
    return True


def is_dense(x):
    return x.layout == torch.strided and x.dtype in DTYPES.values() and x.is_cpu


def copies(tensors):
    """With the same strides, and the same memory around them."""
    return [
        x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
        for x in tensors
    ]


def layout(y, inputs):
    """The strides that matter, and whether it is a view of an input."""
    if not y.numel():
        return None
    is_view = any(x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr() for x in inputs)
    return [stride for stride, size in zip(y.stride(), y.shape, strict=True) if size > 1], is_view


def results_of(cases, inputs, way, target):
    """A list of tensors for each case."""
    counts = []

    def function(*tensors):
        remaining = iter(tensors)
        results = [case.call(remaining) for case in cases]
        counts[:] = map(len, results)
        return tuple(y for each in results for y in each)

    if way == "compile":
        torch.compiler.reset()
        whole = torch.compiler.allow_in_graph(
            function
        )  # Spares Dynamo the Python of each operator.
        options = {"backend": tegula.pytorch.backend, "options": {"target": target}}
        flat = torch.compile(lambda *tensors: whole(*tensors), dynamic=False, **options)(*inputs)
    else:
        module = type(
            "Cases", (torch.nn.Module,), {"forward": lambda _, *tensors: function(*tensors)}
        )()
        model = tegula.compile(torch.export.export(module, tuple(inputs)), target=target)
        arrays = {port.name: array_of(x) for port, x in zip(model.inputs, inputs, strict=True)}
        flat = map(tensor_of, model.run(arrays).values())
    flat = iter(flat)
    return [[next(flat) for _ in range(count)] for count in counts]


def mismatches(ours, theirs):
    if not theirs.is_floating_point():
        return ours != theirs
    relative, a, b = RELATIVE.get(theirs.dtype, 0), ours.double(), theirs.double()
    # A sum that cancels is as uncertain as its terms are, and its neighbours show how large those are.
    finite = b[b.isfinite()].abs()
    scale = min(max(finite.mean().item() if finite.numel() else 0, 1), 100)
    return ~torch.isclose(a, b, relative, relative * scale, equal_nan=True)


def in_f64(case):
    first, args, kwargs = case.arguments
    if (kwargs.get("dtype") or torch.bool).is_floating_point:
        case = replace(case, arguments=(first, args, kwargs | {"dtype": torch.float64}))
    return case.call(x.double() if x.is_floating_point() else x for x in copies(case.tensors))


def difference(case, results, inputs, way):
    """Where eager PyTorch rounds more often than we do, its results in f64 count too."""
    if isinstance(case.expected, Exception):
        return f"gives a result, but PyTorch raises: {str(case.expected)[:100]}"
    for n, (ours, theirs) in enumerate(zip(results, case.expected, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"result {n} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        if (wrong := mismatches(ours, theirs)).any() and theirs.is_floating_point():
            with contextlib.suppress(RuntimeError):
                exact = in_f64(case)
                wrong &= mismatches(ours, exact[n].to(theirs.dtype))
        if wrong.any():
            return f"result {n} has {ours[wrong][:3].tolist()} for {theirs[wrong][:3].tolist()}"
        if way == "compile" and layout(ours, inputs) != case.layouts[n]:
            return f"result {n} has the strides and aliasing {layout(ours, inputs)}, not {case.layouts[n]}"
    return None


def outcomes(cases, way, target):
    """For each case: None if it agrees with eager, "refused" if an export says so, or the fault."""
    inputs = [copies(case.tensors) for case in cases]
    try:
        results = results_of(cases, [x for each in inputs for x in each], way, target)
    except Exception as error:
        if len(cases) > 1:
            for half in cases[: len(cases) // 2], cases[len(cases) // 2 :]:
                yield from outcomes(half, way, target)
        elif isinstance(cases[0].expected, Exception):
            yield cases[0], None
        elif isinstance(error, TegulaError) and "is not supported" in error.message:
            yield cases[0], "refused"
        elif not traces(cases[0]):
            yield cases[0], "untraceable"
        else:
            yield cases[0], f"raises {type(error).__name__}: {' '.join(str(error).split())[:200]}"
        return
    for case, ours, given in zip(cases, results, inputs, strict=True):
        yield case, difference(case, ours, given, way)


def traces(case):
    """Whether PyTorch can run it on tensors without elements, as every compiler needs it to."""
    try:
        with torch._subclasses.FakeTensorMode() as mode:
            case.call(map(mode.from_tensor, case.tensors))
    except Exception:
        return False
    return True


def operators(prefixes=()):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from torch.testing._internal.common_methods_invocations import op_db
    return [
        op
        for op in op_db
        if op.name not in UNSPECIFIED and op.name.startswith(tuple(prefixes) or "")
    ]


def compare(ops, count, seed=0, way="compile", target="reference", report=print):
    """Reports each fault, and returns how many cases had each outcome."""
    totals, waiting = collections.Counter(), []

    def run(cases):
        for case, outcome in outcomes(cases, way, target):
            is_fault = outcome not in (None, "refused", "untraceable")
            totals["faults" if is_fault else outcome or "same"] += 1
            if is_fault:
                report(f"{case}: {outcome}")

    # PyTorch reads the whole stack for each list of samples, to find a unittest that is not there.
    no_search = mock.patch("torch.testing._internal.common_utils.extract_test_fn", lambda: None)
    with no_search, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        for op in ops:
            chance = random.Random(f"{seed} {op.name} {op.variant_test_name}")
            for case in cases_of(op, count, chance):
                if not prepared(case, chance):
                    totals["skipped"] += 1
                elif isinstance(case.expected, Exception):
                    run([case])
                else:
                    waiting.append(case)
                if len(waiting) == BATCH:
                    run(waiting)
                    waiting = []
        if waiting:
            run(waiting)
    return totals


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", help="of the operators' names")
    parser.add_argument("--samples", type=int, help="for each operator; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--way", choices=["compile", "export"], default="compile")
    parser.add_argument("--target", default="reference")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    totals = compare(
        operators(options.prefixes), options.samples, options.seed, options.way, options.target
    )
    print(dict(totals))
    return bool(totals["faults"])


if __name__ == "__main__":
    sys.exit(main())
