"""The AIE API's header, through kernels on the simulator. Many cases share one compilation."""

import numpy as np
import pytest
from aie_api_cases import NPU1, NPU2, VECTORS
from kernel_calls import BF16, Call, call_kernels

import tegula

pytestmark = pytest.mark.full

PREAMBLE = """
#include <aie_api/aie.hpp>
#include <aie_api/utils.hpp>

alignas(64) static int16 scratch[64];
constexpr unsigned row = __AIE_ARCH__ == 20 ? 16 : 32;

using Squares = aie::lut<4, int16>;
static Squares squares() {
  static int16 table[32];
  for (unsigned i = 0, n = row / 2; i < 32; ++i)
    table[i] = (i / (2 * n) * n + i % n) * (i / (2 * n) * n + i % n);
  return {16, table, table};
}

using Lines = aie::lut<4, float, bfloat16>;
static Lines lines() {
  static float table[] = {0, 0, 1, 10, 0, 0, 1, 10, 2, 20, 3, 30, 2, 20, 3, 30};
  return {4, table, table};
}

// A result is its length and its lanes as int64, or for floats minus its length and doubles.
static int64_t *cursor;
template <class T> __attribute__((noinline)) void emit(const T *lanes, unsigned count) {
  *cursor++ = std::is_integral_v<T> ? int(count) : -int(count);
  for (unsigned i = 0; i < count; ++i)
    if constexpr (std::is_integral_v<T>) *cursor++ = lanes[i];
    else *cursor++ = __builtin_bit_cast(int64_t, double(lanes[i]));
}
template <class V> void emit(const V &value) {
  if constexpr (requires { value.lanes; }) emit(value.lanes, V::size());
  else if constexpr (requires { V::size(); }) emit(aie::detail::read(value));
  else emit(&value, 1);
  set_rnd(rnd_floor), clr_sat();
}
"""


def evaluated(folder, device, expressions, flags=""):
    variables, loads, offset = [], [], 0
    for name, values in VECTORS.items():
        type = {BF16: "bfloat16", np.dtype(np.float32): "float"}.get(values.dtype, values.dtype)
        variables.append(
            f"static {type} *{name}_at; static aie::vector<{type}, {values.size}> {name};"
        )
        loads.append(f"{name}.load({name}_at = decltype({name}_at)(in + {offset}));")
        offset += values.nbytes
    body = "\n".join(loads + [f"emit(({expression}));" for expression in expressions])
    kernel = f'extern "C" void run(uint8 *in, int32 *out) {{ cursor = (int64_t *)out; {body} }}'
    (path := folder / "cases.cc").write_text("\n".join([PREAMBLE, *variables, kernel]))
    data = np.frombuffer(b"".join(x.tobytes() for x in VECTORS.values()), np.uint8)
    _, out = call_kernels(
        device, [f"{path} {flags}".strip()], Call("run", (data, np.zeros(12000, np.int32)))
    )
    results, rest = {}, out.view(np.int64)
    for expression in expressions:
        lanes = rest[1 : 1 + abs(rest[0])]
        results[expression] = lanes if rest[0] > 0 else lanes.view(np.float64)
        rest = rest[1 + len(lanes) :]
    return results


@pytest.mark.parametrize(
    ("device", "cases", "flags"),
    [("npu1", NPU1, ""), ("npu2", NPU2, "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16")],
    ids=["npu1", "npu2"],
)
def test_each_expression_has_its_documented_value(device, cases, flags, tmp_path):
    results = evaluated(tmp_path, device, cases, flags)
    wrong = {
        expression: result.tolist()
        for expression, result in results.items()
        if not np.array_equal(result, cases[expression], equal_nan=True)
    }
    assert not wrong


FAULTS = {
    "aie::load_v<32>(at + 16)": "multiple of 64",
    "v32int16 copy = *(v32int16 *)(at + 8)": "16 bytes past a multiple of 64",
    "v.extract<16>(2)": "part 2 is outside 0 to 1",
    "v[32] = 1": "lane 32 is outside 0 to 31",
    "aie::accum<acc32, 32>(v).to_vector<int32>(3)": "accumulate in acc64",
    "aie::accum<acc32, 32>(v).to_vector<int16>(60)": "shift of 60 bits is outside -4 to 59",
    "set_rnd(5)": "5 is not a rounding mode",
    "aie::parallel_lookup<int16, aie::lut<4, int16>>({16, at, at}).fetch(v)": "copies .* differ",
}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    cases = "\n".join(f"if (n == {n}) {{ {line}; }}" for n, line in enumerate(FAULTS))
    kernel = f'extern "C" void run(int16 *at, int n) {{ auto v = aie::load_v(at);\n{cases} }}'
    path = tmp_path_factory.mktemp("kernels") / "faults.cc"
    path.write_text(f"#include <aie_api/aie.hpp>\n{kernel}")
    return str(path)


@pytest.mark.parametrize("n", range(len(FAULTS)), ids=list(FAULTS))
def test_what_the_hardware_would_get_wrong_silently_ends_the_run(faulty, n):
    with pytest.raises(tegula.TegulaError, match=list(FAULTS.values())[n]):
        call_kernels("npu2", [faulty], Call("run", (np.arange(64, dtype=np.int16), n)))


@pytest.mark.parametrize(
    ("device", "statement", "words"),
    [
        ("npu2", "aie::mmul<4, 4, 4, int16> product", "no aie::mmul of this shape"),
        ("npu1", "aie::tanh(aie::zeros<float>())", "needs npu2"),
        ("npu1", "static int chess_storage(TM : 0x80000) registers", "processor bus"),
    ],
)
def test_what_is_not_there_does_not_compile(device, statement, words, tmp_path):
    (path := tmp_path / "k.cc").write_text(f'extern "C" void run(int *) {{\n{statement}; }}')
    with pytest.raises(tegula.TegulaError, match=words) as caught:
        call_kernels(device, [str(path)], Call("run", (np.zeros(1, np.int32),)))
    assert "k.cc:2" in str(caught.value)


TWO_CORES = """
#include <aie_kernel_utils.h>
extern "C" void first(int32 __aie_dm_resource_a *restrict at) {
  int chess_storage(%chess_alignof(v32int8)) shifts[] = {1};
  set_rnd(rnd_ceil);
  aie::accum<acc32, 16>().template from_vector(aie::zeros<int16, 16>());
  AIE_LOOP_RANGE(1, 1)
#pragma clang loop min_iteration_count(1)
  for (int i = 0; i < 1; ++i) chess_prepare_for_pipelining chess_loop_range(1, )
    put_mcd(lups(*(v16int32 chess_storage(DM_bankA) *)at, shifts[i]));
}
extern "C" void second(int32 chess_storage(DM_bankB) *at) {
  *(v16int32 *)at = lsrs(get_scd_v16acc64(), 2);
}
"""


def test_the_cascade_carries_accumulators_and_each_core_has_its_own_modes(tmp_path):
    (path := tmp_path / "k.cc").write_text(TWO_CORES)
    values = VECTORS["a32"]
    calls = Call("first", (values,)), Call("second", (np.zeros_like(values),))
    assert np.array_equal(call_kernels("npu1", [str(path)], *calls)[1], values >> 1)
