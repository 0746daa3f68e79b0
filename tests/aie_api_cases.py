"""Expressions of the AIE API, each with its value in NumPy or in Python's exact numbers."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
from kernel_calls import BF16

random = np.random.default_rng(0)


def integers(dtype, lanes=32):
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, lanes, dtype, endpoint=True)
    values[random.choice(lanes, 2, replace=False)] = limits.min, limits.max
    return values


def as_floats(bits):
    return np.array(bits, np.uint32).view(np.float32)


# Quarters around 0, and around the limits of int8 and uint8.
QUARTERS = [*range(-10, 11), -514, -513, -512, -510, 509, 510, 511, 1021, 1022, -(2**31), 2**31 - 1]
# Between two bf16: on, below, at and above the middle, from an even and an odd one, of both signs.
BETWEEN = [s | h << 16 | x for s in (0, 2**31) for h in (0x3F80, 0x3FFF, 0x7F7F, 0) for x in (0, 1, 0x8000, 0x8001)]  # fmt: skip

VECTORS = {
    **{name: integers(np.int8, 64) for name in ("a8", "b8")},
    **{name: integers(np.int16) for name in ("a16", "b16")},
    **{name: integers(np.int32, 16) for name in ("a32", "b32")},
    "u8": integers(np.uint8, 64),
    # Eighths, of which sums of products are exact in f32.
    **{name: (random.integers(-100, 100, 64) / 8).astype(BF16) for name in ("x", "y")},
    **{name: random.uniform(0.1, 4, 32).astype(np.float32) for name in ("f", "g")},
    "quarters": np.int32(QUARTERS),
    "between": as_floats(BETWEEN),
}
"""The variables of the expressions. Each also has a pointer, such as `a8_at`."""

a8, b8, a16, b16, a32, b32, u8 = (v.astype(np.int64) for v in list(VECTORS.values())[:7])
x, y, f, g = (VECTORS[name].astype(np.float32) for name in "xyfg")
LANES = np.arange(32)

ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "symmetric_floor": math.trunc,
    "symmetric_ceil": lambda q: math.ceil(q) if q > 0 else math.floor(q),
    "negative_inf": lambda q: math.ceil(q - Fraction(1, 2)),
    "positive_inf": lambda q: math.floor(q + Fraction(1, 2)),
    "symmetric_zero": lambda q: ROUNDINGS["negative_inf" if q > 0 else "positive_inf"](q),
    "symmetric_inf": lambda q: ROUNDINGS["positive_inf" if q > 0 else "negative_inf"](q),
    "conv_even": round,
    "conv_odd": lambda q: round(q + 1) - 1,
}


def rounded(values, step, rounding="floor"):
    return [ROUNDINGS[rounding](Fraction(v) / Fraction(step)) for v in np.asarray(values).tolist()]


def narrowed(values, dtype, saturation="none"):
    limits = np.iinfo(dtype)
    least = max(limits.min, -limits.max) if saturation == "symmetric" else limits.min
    return np.array(values if saturation == "none" else np.clip(values, least, limits.max)).astype(dtype)  # fmt: skip


def to_bf16(values, rounding="floor"):
    steps = [2.0 ** (max(math.frexp(v)[1], -125) - 8) for v in values]
    exact = np.array([rounded([v], s, rounding)[0] * s for v, s in zip(values, steps, strict=True)])
    return np.where(np.abs(exact) < 2.0**128, exact, np.copysign(np.inf, exact))


def to_bfp16(values, rounding="floor"):
    blocks = np.reshape(values, (-1, 8))
    steps = [2.0 ** (math.frexp(np.abs(block).max())[1] - 7) for block in blocks]
    pairs = zip(blocks, steps, strict=True)
    return np.ravel([np.minimum(rounded(block, s, rounding), 127) * s for block, s in pairs])


def matmul(a, b, m, k, n):
    return (a[: m * k].reshape(m, k) @ b[: k * n].reshape(k, n)).ravel()


def nearest_bf16(values):
    return values.astype(np.float32).astype(BF16).astype(np.float64)


def saturating(expression):
    return f"(set_sat(), {expression})"


def nibbles(values):
    return np.stack([values & 15, values >> 4], 1).ravel()


def zipped(a, b, chunk):
    return np.stack([a.reshape(-1, chunk), b.reshape(-1, chunk)], 1).ravel()


def slid(start, data_start, step):
    return sum(b16[(start + p) % 32] * a16[(data_start + step * (LANES[:16] + p)) % 32] for p in range(4))  # fmt: skip


def refined_inverse(v, narrow, magic):
    """AMD's algorithm: a guess from the bits, and two steps."""
    guess = (np.uint32(magic) - v.view(np.uint32)).view(np.float32)
    factor = np.float32(1.9395974) if magic & 0xFFFF else np.float32(BF16.type(1.9395974))
    better = narrow(narrow(narrow(1.436142 - v * guess) * guess) * -factor)
    return narrow(-better * narrow(2 + better * v))


def refined_inverse_root(v, narrow, scale):
    guess = narrow((0x5F1FFFF9 - (v.view(np.int32) >> 1)).view(np.float32))
    offset = np.float32(0.703952253) * np.float32(2.38924456)
    return narrow(guess * narrow(offset - narrow(v * np.float32(scale)) * narrow(guess * guess)))


def floored(values):
    return np.float32(to_bf16(values))


def wrapped_to(lanes, values, dtype):
    return narrowed(values.reshape(-1, lanes).sum(0), dtype).astype(np.int64)


SQUARES = np.arange(16) ** 2
BOTH = np.concatenate([a16, b16])

NPU1 = {
    # Memory
    "aie::load_unaligned_v<16>(a16_at + 3)": a16[3:19],
    "aie::load_v<8>(a16_at + 8)": a16[8:16],
    "aie::load_floor_v<8>(a16_at + 19)": a16[16:24],
    "aie::cbegin_vector<16>(a16_at)[1]": a16[16:],
    "*(aie::begin_vector_random_circular<8>(a16_at, 24) - 4)": a16[16:24],
    "*(aie::cbegin_circular<5>(a16_at) + 7)": [a16[2]],
    "({ auto to = aie::begin_vector<16>(scratch); *to++ = *aie::begin_vector<16>(b16_at); *to = a16.extract<16>(0); aie::load_v<32>(scratch); })": [*b16[:16], *a16[:16]],
    "({ aie::store_v(scratch, a16); aie::store_unaligned_v(scratch + 1, b16.extract<8>(0)); *(v32int16 *)scratch; })": [a16[0], *b16[:8], *a16[9:]],
    "(aie::store_floor_v(scratch + 35, a16), aie::load_floor_bytes_v<32>(scratch + 63, 64))": a16,
    "({ auto in = aie::make_unaligned_vector_input_buffer_stream<8>(a16_at + 1); aie::make_vector_output_buffer_stream<8>(scratch) << in.pop() << in.pop(); aie::load_v<16>(scratch); })": a16[1:17],
    "({ using D = aie::tensor_dim; auto in = aie::make_tensor_buffer_stream(a16_at, aie::make_tensor_descriptor<int16, 8>(D(2, 1), D(2, 2))); aie::vector<int16, 8> v[4]; in >> v[0] >> v[1] >> v[2] >> v[3]; aie::concat(v[0], v[1], v[2], v[3]); })": a16.reshape(2, 2, 8).swapaxes(0, 1).ravel(),
    "({ using D = aie::tensor_dim; auto in = aie::make_tensor_buffer_stream(a16_at, aie::make_tensor_descriptor<int16, 8>(D(1, 0), D(2, 1), D(2, 0), D(2, 2))); in.pop(), in.pop(); auto row = in.pop(); row.pop(); row.pop(); })": a16[24:],
    "({ int sum = 0; aie::pipelined_loop<2>(3, [&](int i) { aie::unroll_times_2d<2, 3>([&](int r, int c) { sum += i * r * c; }); }); sum; })": [9],
    # Parts and casts
    "aie::concat(a16, b16)": BOTH,
    "aie::vector<int16, 32>(a16).insert(1, b16.extract<8>(3))": [*a16[:8], *b16[24:], *a16[16:]],
    "std::get<2>(a16.split<8>())": a16[16:24],
    "a32.grow_replicate<32>()": np.tile(a32, 2),
    "aie::vector<int32, 4>(1, 2, 3, 4).push(9)": [9, 1, 2, 3],
    "a16.cast_to<uint32>()": VECTORS["a16"].view(np.uint32),
    "aie::unpack(a8.cast_to<int4>())": nibbles(a8) - (nibbles(a8) > 7) * 16,
    "aie::load_v<64>((uint4 *)u8_at).unpack()": nibbles(u8[:32]),
    "u8.pack().cast_to<uint8>()": u8[::2] & 15 | (u8[1::2] & 15) << 4,
    "aie::concat(aie::interleave_zip(a16, b16, 1))": zipped(a16, b16, 1),
    "a8.unpack_sign<int16>(false)": a8 & 255,
    saturating("aie::accum<acc32, 32>(a16).to_vector_sign<int8>(false, 6)"): narrowed(a16 >> 6, np.uint8, "saturate").view(np.int8),
    "aie::pack(a16)": narrowed(a16, np.int8),
    saturating("aie::pack(a16)"): narrowed(a16, np.int8, "saturate"),
    "aie::vector<bfloat16, 8>()": [np.nan] * 8,
    # Sums, signs and bits
    "aie::add(a16, b16)": narrowed(a16 + b16, np.int16),
    "aie::sub(int16(5), b16)": narrowed(5 - b16, np.int16),
    "aie::add(a32, *(volatile int32 *)b32_at)": narrowed(a32 + b32[0], np.int32),
    "aie::saturating_add(a16, b16)": narrowed(a16 + b16, np.int16),
    saturating("aie::saturating_sub(a16, b16)"): narrowed(a16 - b16, np.int16, "saturate"),
    saturating("aie::add(u8.cast_to<uint4>(), uint4(9)).unpack()"): np.minimum(nibbles(u8) + 9, 15),
    "aie::add(x, bfloat16(100))": to_bf16(x + 100),
    "aie::sub(f, g)": f - g,
    "aie::abs(a16)": narrowed(np.abs(a16), np.int16),
    "aie::neg(aie::abs(x))": -np.abs(x),
    "aie::bit_xor(aie::bit_or(int16(6), a16), aie::bit_and(a16, aie::bit_not(b16)))": (6 | a16) ^ (a16 & ~b16),
    "aie::upshift(a16, 3)": narrowed(a16 << 3, np.int16),
    saturating("aie::upshift(a16, 17)"): narrowed(a16 << 17, np.int16, "saturate"),
    "(set_rnd(rnd_conv_even), aie::downshift(a16, 1))": np.rint(a16 / 2),
    "aie::logical_downshift(a16, 3)": (a16 & 0xFFFF) >> 3,
    "({ using namespace aie::operators; auto v = a16; v += b16; -v >> 2; })": narrowed(-a16 - b16, np.int16) >> 2,
    # Scalars
    "bfloat16(1 + 0x3p-8f)": [1 + 2**-6],
    "bfloat16(256) + 1": [256],
    "bfloat16(256) + 1.0f": [257],
    # Comparisons
    "aie::lt(a16, b16)": a16 < b16,
    "aie::ge(u8, u8[3]) & ~aie::eq(u8, uint8(255))": (u8 >= u8[3]) & (u8 != 255),
    "aie::le(x, x[1]).count()": [(x <= x[1]).sum()],
    "aie::select(a16, int16(7), aie::gt(a16, b16))": np.where(a16 > b16, 7, a16),
    "aie::mask<64>::from_uint32(6, 1) << 1": np.isin(np.arange(64), [2, 3, 33]),
    "aie::max(x, y)": np.maximum(x, y),
    "aie::clamp(a16, int16(-900), int16(9000))": np.clip(a16, -900, 9000),
    "aie::maxdiff(u8, uint8(99))": np.maximum(u8 - 99, 0),
    "aie::reduce_add(a16)": narrowed([a16.sum()], np.int16),
    saturating("aie::reduce_add(aie::broadcast<int16, 8>(10000))"): [32767],
    saturating("aie::reduce_add(a8)"): narrowed([wrapped_to(16, a8, np.int8).sum()], np.int8, "saturate"),
    "std::get<1>(aie::max_cmp(a16, b16))": a16 < b16,
    "std::get<0>(aie::min_cmp(a16, b16))": np.minimum(a16, b16),
    "aie::mask<64>::from_masks(aie::mask<32>(true), aie::mask<32>::from_uint32(5)).clz()": [29],
    "aie::reduce_add(x)": to_bf16([x.sum()]),
    "aie::reduce_min(a16) - aie::reduce_max(b16)": [a16.min() - b16.max()],
    # Permutations
    "aie::shuffle_up_fill(a16, b16, 3)": [*b16[-3:], *a16[:-3]],
    "aie::shuffle_down_fill(a16, b16, 3)": BOTH[3:35],
    "aie::shuffle_up_rotate(a16, 5)": np.roll(a16, 5),
    "aie::shuffle_down_rotate(a16, 5)": np.roll(a16, -5),
    "aie::shuffle_up_replicate(a16, 2)": a16[np.maximum(LANES - 2, 0)],
    "aie::shuffle_down_replicate(a16, 2)": a16[np.minimum(LANES + 2, 31)],
    "aie::shuffle_down(f, 2)": [*f[2:], np.nan, np.nan],
    "aie::reverse(a16)": a16[::-1],
    "aie::transpose(a16, 4, 8)": a16.reshape(4, 8).T.ravel(),
    "aie::interleave_zip(a16, b16, 2).second": zipped(a16, b16, 2)[32:],
    "aie::interleave_unzip(a16, b16, 4).second": BOTH.reshape(-1, 4)[1::2].ravel(),
    "aie::filter_even(a16)": a16[::2],
    "aie::filter_odd(a16, 2)": a16.reshape(-1, 2)[1::2].ravel(),
    "aie::reduce_add_v(a32, b32).get(1)": narrowed([b32.sum()], np.int32),
    "({ int sum = 0; aie::unroll_for<int, 6, 0, -2>([&](auto i) { sum = 10 * sum + i(); }); sum; })": [642],
    # Products
    "aie::mul(u8, b8)": u8 * b8,
    "aie::mul(a32, b32)": a32 * b32,
    "aie::negmul(a16, 70000)": a16 * -70000,
    "aie::mac(aie::mac(aie::mul_square(a16), a16, a16), a16, a16)": narrowed(3 * a16**2, np.int32),
    "aie::mac(aie::mac(aie::mul_square<acc48>(a16), a16, a16), a16, a16)": 3 * a16**2,
    "aie::msc(aie::accum<accfloat, 64>(x), x, y)": x - x * y,
    "aie::sub(aie::mul(x, y), y).to_vector<bfloat16>()": to_bf16(x * y - y),
    "aie::mac(aie::op_zero(aie::mul(f, f), true), f, g)": f * g,
    "aie::accumulate<32>(b16, 2, a16, b16)": narrowed(b16[2] * a16 + b16[3] * b16, np.int32),
    "aie::sliding_mul<16, 4, 1, 1, 1, acc64>(b16, 30, a16, 20)": slid(30, 20, 1),
    "aie::sliding_mac<16, 4, 1, 2>(aie::accum<acc64, 16>(a32), b16, 0, a16, 1)": a32 + slid(0, 1, 2),
    "({ aie::mmul<4, 8, 8, uint8, int8> m(a16, 1); m.mac(u8.extract<32>(0), b8); m.to_accum(); })": 2 * a16 + matmul(u8, b8, 4, 8, 8),
    "({ aie::mmul<4, 16, 8, int8, uint4> m; m.mac(a8, u8.cast_to<uint4>()); m.to_accum(); })": matmul(a8, nibbles(u8), 4, 16, 8),
    "({ aie::mmul<4, 4, 4, int16, int16, acc64> m(a32); m.mul(a16.extract<16>(0), b16.extract<16>(0)); m.to_vector<int32>(8); })": matmul(a16, b16, 4, 4, 4) >> 8,
    # Fixed point, functions and tables
    "aie::to_fixed<int16>(x, 1)": np.floor(x * 2),
    "aie::to_fixed<int8>(aie::to_float(quarters, 3), 1)": narrowed(rounded(QUARTERS, 4, "symmetric_zero"), np.int8, "saturate"),
    "aie::to_float<bfloat16>(a16, 4)": to_bf16(a16 / 16),
    "aie::invsqrt(f[0])": [np.float32(float(f[0]) ** -0.5)],
    "aie::invsqrt(f)": refined_inverse_root(f, np.float32, 0.703952253),
    "aie::div(f, g)": f * refined_inverse(g, np.float32, 0x7EB53567),
    "aie::inv(aie::accum<accfloat, 32>(f).to_vector<bfloat16>())": refined_inverse(floored(f), floored, 0x7EB50000),
    "aie::invsqrt(aie::accum<accfloat, 32>(f).to_vector<bfloat16>())": refined_inverse_root(floored(f), floored, BF16.type(0.703952253)),
    "aie::parallel_lookup<int8, Squares>(squares(), 3, 8).fetch(a8.extract<32>(0))": SQUARES[np.clip((a8[:32] >> 3) + 8, 0, 15)],
    "aie::parallel_lookup<uint8, Squares, aie::lut_oor_policy::truncate>(squares()).fetch(u8.extract<32>(0))": SQUARES[u8[:32] % 16],
    "aie::linear_approx<bfloat16, Lines>(lines(), 1, 2).compute(x.extract<16>(0))": (n := np.clip(x[:16] // 2 + 2, 0, 3)) * x[:16] + 10 * n,
    # Intrinsics
    "max(add(v16int32(a32), b32), broadcast_to_v16int32(5))": np.maximum(narrowed(a32 + b32, np.int32), 5),
    "sel(a16.to_native(), b16, lt(a16.to_native(), b16))": np.maximum(a16, b16),
    "v32int16(a32.to_native())": VECTORS["a32"].view(np.int16),
    "ext_elem(upd_elem(undef_v16int32(), 3, 8), 3)": [8],
    "extract_v8int16(set_v64int16(1, a16), 5)": a16[8:16],
    "shift_bytes(a16, b16, 6)": BOTH[3:35],
    "shuffle(a16, b16, INTLV_hi_32o64)": zipped(a16, b16, 2)[32:],
    "shuffle(a16, b16, T16_16x4_lo)": BOTH.reshape(16, 4).T.ravel()[:32],
    "shuffle(a8, T8_4x16)": a8.reshape(4, 16).T.ravel(),
    saturating("ussrs(sups(a16, 2), 8)"): narrowed(a16 >> 6, np.uint8, "saturate"),
    "lsrs(lups(a32, 0, false), 1)": (a32 & 0xFFFF_FFFF) >> 1,
    "to_v16bfloat16(mul_elem_16_2(x.extract<32>(0), y.extract<32>(0)))": to_bf16((x * y)[:32].reshape(2, 16).sum(0)),
    "mac_4x8_8x4(x.extract<32>(0), y.extract<32>(0), broadcast_one_to_v16accfloat())": 1 + matmul(x, y, 4, 8, 4),
}  # fmt: skip


def mode_cases():
    for rounding in ROUNDINGS:
        mode = f"aie::set_rounding(aie::rounding_mode::{rounding})"
        yield (
            f"{mode}, aie::accum<accfloat, 32>(between).to_vector<bfloat16>()",
            to_bf16(VECTORS["between"], rounding),
        )
        yield (
            f"{mode}, aie::accum<accfloat, 64>(aie::mul(x, y).to_vector<bfp16ebs8>())",
            to_bfp16(x * y, rounding),
        )
        for saturation, name in product(("none", "saturate", "symmetric"), ("int8", "uint8")):
            modes = f"{mode}, aie::set_saturation(aie::saturation_mode::{saturation})"
            expected = narrowed(rounded(QUARTERS, 4, rounding), np.dtype(name), saturation)
            yield f"{modes}, aie::accum<acc32, 32>(quarters).to_vector<{name}>(2)", expected  # fmt: skip


# Compiled with bf16 emulated through bfp16.
NPU2 = dict(mode_cases()) | {
    saturating("aie::mul(a32, b32).to_vector<int32>(-4)"): np.clip(16.0 * a32 * b32, -(2**31), 2**31 - 1),
    "aie::invsqrt(f)": (f.astype(np.float64) ** -0.5).astype(np.float32),
    "aie::tanh(f)": nearest_bf16(np.tanh(f.astype(np.float64))),
    "aie::exp2(f)": nearest_bf16(np.exp2(f.astype(np.float64))),
    "({ aie::mmul<8, 8, 8, int8> m; m.mac(a8, b8); m.to_vector<int32>(); })": matmul(a8, b8, 8, 8, 8),
    "({ aie::mmul<8, 8, 8, bfloat16> m; m.mul(aie::mul(x, y).to_vector<bfloat16>(), aie::add(y, bfloat16(20.1f))); m.to_accum(); })":
        np.inner(to_bfp16(to_bf16(x * y)).reshape(8, 8), to_bfp16(to_bf16(y + 20.125).reshape(8, 8).T).reshape(8, 8)).ravel(),
    "({ aie::block_vector_output_buffer_stream<bfp16ebs8, 64>((bfp16ebs8 *)scratch) << to_v64bfp16ebs8(mul_elem_64(aie::broadcast<bfloat16, 64>(-3), aie::broadcast<bfloat16, 64>(1))); aie::load_v<16>((uint8 *)scratch); })":
        [128, *[256 - 96] * 8, 128, *[256 - 96] * 6],
    "({ aie::mmul<8, 8, 8, bfloat16, bfp16ebs8> m; m.mul(x, aie::op_transpose(to_v64bfp16ebs8(aie::accum<accfloat, 64>(y)))); m.to_accum(); })":
        np.inner(x.reshape(8, 8), y.reshape(8, 8)).ravel(),
    "aie::parallel_lookup<uint8, Squares>(squares(), 4).fetch(u8.extract<32>(0))": SQUARES[u8[:32] >> 4],
}  # fmt: skip
