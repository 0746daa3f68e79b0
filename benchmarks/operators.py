"""Each family of operators against ONNX Runtime at a realistic size, on one thread.

    python benchmarks/operators.py [NAME...]

A name is a family or a case of `operator_cases.py`. A ratio above 1 means that Tegula is slower.
The exit status is 1 if any results differ.
"""

import copy
import sys
import time
from functools import partial

import numpy as np
import onnx
import onnx.parser
from measuring import interleaved, median_ms, parser_for, print_table, ratios, with_quartiles
from onnx import helper, numpy_helper
from operator_cases import FAMILIES, OPSET, Case
from peer import peer_session

import tegula


def model_of(case: Case) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    arrays = {name: x(rng) if callable(x) else np.asarray(x) for name, x in case.operands.items()}
    inputs = {name: array for name, array in arrays.items() if name.islower()}
    nodes = [onnx.parser.parse_node(text) for text in case.nodes.split(";")]
    graph = helper.make_graph(
        nodes,
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=12), inputs


def for_peer(model: onnx.ModelProto, domain: str) -> bytes:
    if domain:
        model = copy.deepcopy(model)
        model.opset_import[0].version, model.graph.node[-1].domain = OPSET, domain
    return model.SerializeToString()


def are_equal(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    """Floats have a tolerance relative to the largest magnitude."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return bool(np.abs(actual - expected).max() <= tolerance * np.abs(expected).max())


def measure(case: Case, budget: float) -> list[str]:
    proto, inputs = model_of(case)
    theirs = partial(peer_session(for_peer(proto, case.domain)).run, None, inputs)
    try:
        ours = partial(tegula.compile(proto, threads=1).run, inputs)
        pairs = zip(ours().values(), theirs(), strict=True)
    except tegula.TegulaError as error:
        print(error, file=sys.stderr)
        return ["REFUSED"]
    verdict = "yes" if all(are_equal(*pair, case.tolerance) for pair in pairs) else "NO"
    times = interleaved([ours, theirs], budget, clock=time.process_time)
    medians = (median_ms(own, 3) for own in times)
    return [verdict, *medians, with_quartiles(ratios(*times))]


def main() -> int:
    cases = [(family, name, x) for family, own in FAMILIES.items() for name, x in own.items()]
    known = dict.fromkeys([*FAMILIES, *(name for _, name, _ in cases)])
    parser = parser_for(__doc__, "name", known)
    help = "the least time spent on timing each case; default: 0.5"
    parser.add_argument("--seconds", type=float, default=0.5, help=help)
    options = parser.parse_args()
    rows = [
        [family, name, *measure(case, options.seconds)]
        for family, name, case in cases
        if {family, name}.intersection(options.names)
    ]
    headings = "family", "case", "equal", "Tegula, ms", "ONNX Runtime, ms", "ratio (quartiles)"
    print_table(headings, rows)
    return 0 if all(row[2] == "yes" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
