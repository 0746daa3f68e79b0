"""What the host programs of mlir-aie's test/npu-xrt give to their designs, and expect of them.

These are facts from each folder's test.cpp or test.py and its run.lit, in fifield/mlir-aie at
9796296 and andrej/mlir-aie at 3ca0193. Where a host draws random numbers, so do we, in its range.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class HostRun:
    """Arguments go by position, and parameters by name.

    What is `expected` of an argument is its first elements, or a predicate.
    """

    inputs: Mapping[int | str, object]
    expected: Mapping[int, np.ndarray | Callable[[np.ndarray], bool]]
    design: str | None = None
    dispatches: int = 1
    options: Mapping[str, object] = field(default_factory=dict)
    """Further arguments of `tegula.simulate`."""


def counting(count, first=1, dtype=np.int32):
    return np.arange(first, first + count).astype(dtype)


def words(*values):
    return np.array(values, np.uint32).view(np.int32)


def drawn(seed, low, high, shape, dtype=np.int32):
    return np.random.default_rng(seed).integers(low, high, shape, dtype)


def maps(data, result, output=2, **options):
    """From the first argument to the one at `output`."""
    return HostRun({0: data}, {output: result}, **options)


def adding(amount, count=64, first=1, output=2, **options):
    return maps(counting(count, first), counting(count, first + amount), output, **options)


def padded(data, shape, pads, amount, room):
    return maps(np.pad(data, (0, room - data.size)), np.pad(data.reshape(shape), pads) + amount)


def adding_by_core(data, *amounts):
    return maps(data, data + np.repeat(amounts, 4096).astype(np.int8), 1)


def control_header(address, *, count=1, is_read=False, stream=0):
    header = stream << 24 | is_read << 22 | (count - 1) << 20 | address
    return header | (header.bit_count() % 2 == 0) << 31


def read_processor_bus(data, address, count, stride, registers):
    """Stands in for a kernel that maps its tile's registers, which C++ on the host cannot."""
    data[:count] = [registers(address + n * stride) for n in range(count)]


def lanes(design, first, amount):
    inputs = {2 * lane: counting(64, first + lane) for lane in range(3)}
    return HostRun(inputs, {at + 1: data + amount for at, data in inputs.items()}, design)


def tiled(count):
    return HostRun({0: counting(256), 2: count}, {1: np.tile(counting(256), count)})


def tiled_if(count, is_copied):
    untouched = np.full(4096, -12345, np.int32)
    result = np.tile(counting(256), count) if is_copied else untouched[: 256 * count]
    return HostRun({0: counting(256), 1: untouched, 2: count, 3: int(is_copied)}, {1: result})


def in_any_order(expected):
    return lambda output: np.array_equal(np.sort(output), expected)


def counts_up_once(output):
    return np.array_equal(output, np.repeat([output[0], output[0] + 1], 8))


X, A, B = counting(4096), counting(2560), counting(2560, 10_001)
BYTES, POISON = counting(4 * 4096, 1, np.int8), words(0xDEADBEEF)
IMAGE, SMALL = drawn(0, 0, 255, 8192, np.uint8), drawn(42, 1, 100, 4096)
LEFT, RIGHT = drawn(1, 0, 0x10000, (2, 16, 16))
LARGE = drawn(2, 0, 2**31 - 2, 256)
SUMS = [10, *(counting(96) + counting(96, 2)).reshape(8, 12).sum(1)]
SET_LOCKS = words(control_header(0x1F000), 2, control_header(0x1F020), 2)
READS = words(*(control_header(at, count=4, is_read=True, stream=2) for at in (0x440, 0x450)))
PAIRS = {2 * pair: counting(64, 0) * (pair + 1) for pair in range(8)}

# Folders, as patterns, and the runs of their host.
HOSTS: dict[str, list[HostRun]] = {
    "add_12_i8_using_2d_dma_op_with_padding": [
        padded(np.ones(61 * 56, np.int8), (61, 56), [(2, 1), (4, 4)], 12, 61 * 56)
    ],
    "add_21_i8_using_dma_op_with_padding": [
        padded(counting(32, 1, np.int8), (4, 8), [(0, 0), (4, 4)], 21, 64)
    ],
    "add_256_using_dma_op_no_double_buffering": [adding(256, first=0)],
    "add_314_using_dma_op": [adding(314)],
    "add_378_i32_using_dma_op_with_padding": [
        padded(counting(52), (4, 13), [(0, 0), (2, 1)], 378, 64)
    ],
    "add_blockwrite": [maps(counting(64), counting(64) + np.tile([1, 2, 3, 4, 42, 6, 7, 8], 8))],
    "add_maskwrite": [HostRun({}, {0: words(0x17375777, 0x3A3C3E30, *[0x37373737] * 6) + 1})],
    "add_multi_arg_runlist": [lanes("aie_add_1", 0, 1), lanes("aie_add_2", 1, 2)],
    "add_one_(cpp_aiecc.*|func_link_with_.*|using_dma)|xrt_handle_lifetime": [adding(1)],
    "add_one_ctrl_packet": [
        HostRun({1: np.r_[SET_LOCKS, READS, words(0, 0)]}, {0: counting(8, 8), 2: counting(8, 7)})
    ],
    "add_one_ctrl_packet_(4_cores|col_overlay)": [
        HostRun(
            {1: np.pad(np.tile(SET_LOCKS, 4), (0, 48))},
            {2: np.tile(counting(8, 7), 4)},
            options={"host_buffers": {"arg1": 64}},
        )
    ],
    "add_one_objFifo(_elf)?": [adding(41)],
    "add_one_scale_func_link_with_.*": [maps(counting(64), 2 * counting(64, 2))],
    "add_one_two": [adding(1, design="design1"), adding(2, first=2, design="design2")],
    "add_one_two_runlist": [
        adding(1, output=1, design="aie_add_1"),
        adding(2, first=2, output=1, design="aie_add_2"),
    ],
    "add_one_two_txn": [
        adding(1, output=1, design="add_one"),
        adding(102, first=2, output=1, design="add_two"),
    ],
    "cascade_flows": [maps(counting(64), np.where(counting(64, 0) == 5, 214, 0))],
    "core_dmas/dma_configure_task_.*": [adding(0, 1024, output=1)],
    "ctrl_packet_reconfig": [adding_by_core(BYTES[:4096], 12)],
    "ctrl_packet_reconfig_1x4_cores": [adding_by_core(BYTES, 12, 13, 14, 15)],
    "ctrl_packet_reconfig_4x1_cores": [adding_by_core(np.tile(BYTES[:128], 128), 12, 13, 14, 15)],
    "ctrl_packet_reconfig_elf": [adding_by_core(np.tile(BYTES[:64], 64), 3)],
    "(dma_op|objectfifo)_pad_value_i32": [
        HostRun({0: counting(13), 1: POISON.repeat(16)}, {1: np.r_[42, 42, counting(13), 42]})
    ],
    "dmabd_task_queue": [
        HostRun({0: counting(5, 0), 1: counting(96), 2: counting(96, 2)}, {3: np.array(SUMS)})
    ],
    "dynamic_conditional_passthrough": [tiled_if(2, True), tiled_if(8, True), tiled_if(8, False)],
    "dynamic_pingpong_passthrough": [tiled(1), tiled(2), tiled(8)],
    "dynamic_pingpong_trace": [tiled(2), tiled(8)],
    "loadpdi": [maps(np.pad(LARGE, (0, 256)), LARGE + 2, 0)],
    "local_reset/core(_reset_op)?": [HostRun({}, {0: counts_up_once})],
    "local_reset/dma(_channel_reset_op)?": [
        maps(POISON.repeat(8), counting(8, 100), 0, dispatches=count) for count in (1, 8)
    ],
    "many_buffers": [HostRun(PAIRS, {at + 1: data for at, data in PAIRS.items()})],
    "matrix_multiplication_using_cascade": [HostRun({0: LEFT, 1: RIGHT}, {2: LEFT @ RIGHT})],
    "memtile_dmas/dma_configure_task_.*": [maps(X, X.reshape(4, -1)[[2, 0, 3, 1]], 1)],
    "(mem)?tile_dmas/(blockwrite_using_locks|writebd|writebd_tokens)": [maps(X, X)],
    "multi_source_packet_flow": [
        HostRun({}, {2: in_any_order(np.r_[counting(8), counting(8, 101)])})
    ],
    "packet_flow": [maps(np.ones(4096, np.int8), np.full(4096, 13))],
    "packet_flow_fan(in|out)": [maps(np.ones(8192, np.int8), np.repeat([13, 8], 4096))],
    "packet_flow_same_id_merge_3way": [
        maps(np.full(768, -1, np.int8), in_any_order(np.repeat([1, 2, 3], 256)), 0)
    ],
    "reconfigure_loadpdi": [
        maps(np.pad(counting(16, 0), (0, 496)), counting(16, 0) + np.repeat([2, 3, 0, 5], 4), 0)
    ],
    "reconfigure_loadpdi_persistent_memtile": [
        maps(np.pad(counting(8, 0), (0, 504)), np.tile([11, 22, 33, 44], 2), 0)
    ],
    "runtime_cumsum": [
        maps(np.repeat([1] + [0] * 7, 16), np.repeat([1, 1, 2, 4, 8, 16, 32, 64], 16), 0)
    ],
    "scratchpad_addr_offset": [
        HostRun({0: counting(32, 0), "input_offset": at}, {1: counting(8, at)}) for at in (0, 8, 16)
    ],
    "scratchpad_params": [
        HostRun({"foo": 3.0, "bar": 4.0}, {0: np.array([12])}),
        HostRun({"foo": 2.0, "bar": 5.0}, {0: np.array([10])}, dispatches=2),
    ],
    # Its second dispatch adds to what the first left. The host adds 1 there, and we 42 again.
    "scratchpad_regwrite": [
        HostRun({"scratchpad0": 42 << 2}, {0: np.array([42 * count])}, dispatches=count)
        for count in (1, 2)
    ],
    "shim_dma_bd_reuse": [
        HostRun({0: A, 1: B}, {2: np.stack([A.reshape(10, -1), B.reshape(10, -1)], 1)})
    ],
    "static_L1_init|vec_vec_add_(mem)?tile_init": [
        HostRun({0: counting(256), 1: counting(256, 0)}, {2: counting(256) + counting(256, 0)})
    ],
    "tile_mapped_read": [
        maps(
            words(0xFABCDEF).repeat(64),
            np.tile(counting(8, 42), 8),
            1,
            options={"kernels": {"read_processor_bus": read_processor_bus}},
        )
    ],
    "two_col": [
        maps(IMAGE.view(np.int32), np.where(IMAGE > 50, 255, 0).astype(np.uint8).view(np.int32))
    ],
    "vec_mul_(event_trace|trace_distribute_lateral)": [HostRun({0: SMALL, 1: [3]}, {2: 3 * SMALL})],
    "vector_scalar_using_dma": [maps(X, 3 * X)],
}
