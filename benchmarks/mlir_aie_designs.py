"""Simulates the designs of an mlir-aie checkout that run on hardware, and checks their results.

    python benchmarks/mlir_aie_designs.py CHECKOUT [npu1|npu2]

The designs are test/npu-xrt/**/*.mlir, unchanged but for the device's placeholder. The inputs and
the expected outputs here are those of their host programs in fifield/mlir-aie at 9796296.
"""

import sys
from pathlib import Path

import numpy as np
from measuring import print_table

import tegula


def counting(count, first=1, dtype=np.int32):
    return np.arange(first, first + count).astype(dtype)


def add_one(source, destination, count):
    destination[:count] = source[:count] + 1


def double(source, destination, count):
    destination[:count] = 2 * source[:count]


def threshold(source, destination, count, limit, high, kind):
    assert kind == 0, "only the binary threshold is needed"
    destination[:count] = np.where(source[:count] > limit, high, 0)


KERNELS = {
    "add_one": add_one,
    "scale_by_two": double,
    "thresholdLine": threshold,
    "zero": lambda c: c.fill(0),
    "sum": lambda a, c: np.add(a, c, out=c),
    "scale_int32": lambda a, c: np.multiply(a, 3, out=c),
    "vector_scalar_mul_aie_scalar": lambda a, c, factor, _: np.multiply(a, factor, out=c),
}


def adding(amount, count=64, first=1):
    return [counting(count, first)], counting(count, first) + amount


def padded(data, shape, pads, amount, room):
    inputs = [np.pad(data, (0, room - data.size))]
    return inputs, np.pad(data.reshape(shape), pads) + amount


def halves(first, second):
    return [np.ones(8192, np.int8)], np.repeat([1 + first, 1 + second], 4096)


X, A, B = counting(4096), counting(2560), counting(2560, 10_001)
IMAGE = np.random.default_rng(0).integers(0, 255, 8192, np.uint8)
SUMS = [10, *(counting(96) + counting(96, 2)).reshape(8, 12).sum(1)]

# By folder: the inputs and the output, or those for each device of the file.
HOSTS = {
    "add_12_i8_using_2d_dma_op_with_padding": padded(
        np.ones(61 * 56, np.int8), (61, 56), [(2, 1), (4, 4)], 12, 61 * 56
    ),
    "add_21_i8_using_dma_op_with_padding": padded(
        counting(32, 1, np.int8), (4, 8), [(0, 0), (4, 4)], 21, 64
    ),
    "add_378_i32_using_dma_op_with_padding": padded(
        counting(52), (4, 13), [(0, 0), (2, 1)], 378, 64
    ),
    "add_256_using_dma_op_no_double_buffering": adding(256, first=0),
    "add_314_using_dma_op": adding(314),
    **dict.fromkeys(["add_one_cpp_aiecc", "add_one_cpp_aiecc_xchesscc"], adding(1)),
    **dict.fromkeys(["add_one_func_link_with_chess", "add_one_func_link_with_peano"], adding(1)),
    **dict.fromkeys(["add_one_objFifo", "add_one_objFifo_elf"], adding(41)),
    **dict.fromkeys(
        ["add_one_scale_func_link_with_chess", "add_one_scale_func_link_with_peano"],
        ([counting(64)], 2 * counting(64, 2)),
    ),
    "add_one_two": {"design1": adding(1), "design2": adding(2, first=2)},
    "add_one_two_runlist": {"aie_add_1": adding(1), "aie_add_2": adding(2, first=2)},
    "add_one_two_txn": {"add_one": adding(1), "add_two": adding(102, first=2)},
    "add_one_using_dma": adding(1),
    "core_dmas/dma_configure_task_lock": adding(0, 1024),
    "core_dmas/dma_configure_task_token": adding(0, 1024),
    "dmabd_task_queue": ([counting(5, 0), counting(96), counting(96, 2)], np.array(SUMS)),
    **dict.fromkeys(
        ["memtile_dmas/dma_configure_task_lock", "memtile_dmas/dma_configure_task_token"],
        ([X], X.reshape(4, -1)[[2, 0, 3, 1]]),
    ),
    "packet_flow": ([np.ones(4096, np.int8)], np.full(4096, 13)),
    **dict.fromkeys(["packet_flow_fanin", "packet_flow_fanout"], halves(12, 7)),
    "runtime_cumsum": ([np.repeat([1] + [0] * 7, 16)], np.repeat([1, 1, 2, 4, 8, 16, 32, 64], 16)),
    "shim_dma_bd_reuse": ([A, B], np.stack([A.reshape(10, -1), B.reshape(10, -1)], 1)),
    **dict.fromkeys(
        ["static_L1_init", "vec_vec_add_memtile_init", "vec_vec_add_tile_init"],
        ([counting(256), counting(256, 0)], counting(256) + counting(256, 0)),
    ),
    "two_col": (
        [IMAGE.view(np.int32)],
        np.where(IMAGE > 50, 255, 0).astype(np.uint8).view(np.int32),
    ),
    **dict.fromkeys(["vec_mul_event_trace", "vec_mul_trace_distribute_lateral"], ([X, [3]], 3 * X)),
    "vector_scalar_using_dma": ([X], 3 * X),
}


def outcome(text: str, host) -> tuple[str, str]:
    """The verdict, and the reason or the kinds of warnings."""
    kinds: dict[str, None] = {}
    for name, (inputs, expected) in (host if isinstance(host, dict) else {None: host}).items():
        given = {f"arg{position}": array for position, array in enumerate(inputs)}
        try:
            result = tegula.simulate(text, given, KERNELS, design_name=name)
        except tegula.DesignFault as fault:
            return "FATAL", fault.message
        except tegula.TegulaError as error:
            return "refused", f"{error.place or ''} {error.message}".replace("<design>:", "at ")
        if expected is None:
            return "unchecked", "its host program is not known here"
        if not np.array_equal([*result.outputs.values()][-1].ravel(), expected.ravel()):
            return "WRONG", ""
        kinds.update(dict.fromkeys(warning.kind for warning in result.warnings))
    return "right", ", ".join(kinds)


def main(checkout: str, device: str = "npu2") -> int:
    root, rows = Path(checkout) / "test" / "npu-xrt", []
    for path in sorted(root.rglob("*.mlir")):
        folder = path.parent.relative_to(root).as_posix()
        text = path.read_text().replace("NPUDEVICE", device)
        name = folder if path.name == "aie.mlir" else f"{folder}/{path.name}"
        rows.append([name, *outcome(text, HOSTS.get(folder, ([], None)))])
    print_table(["design", "result", "reason, or warnings"], rows)
    verdicts = [verdict for _, verdict, _ in rows]
    print(", ".join(f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts)))
    return not rows or "WRONG" in verdicts or "FATAL" in verdicts


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
