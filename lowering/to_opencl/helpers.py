"""The functions that a program defines for itself, if it calls them."""

import re

from ...support.devices.abi import CHECK_BITS, INDEX_LIMIT

_FLOOR_DIV = """\
static inline {type} floor_div_{type}({type} a, {type} b) {{
    const {type} rest = a % b;
    return a / b - (rest != 0 && (rest ^ b) < 0);
}}
"""
_EXTREME = """\
// Unlike f{short}, it gives NaN if either is NaN.
static inline {type} {name}_{type}({type} a, {type} b) {{
    return a {relation} b || !(a <= INFINITY) ? a : b;
}}
"""
_HALF_TO_FLOAT = """\
static inline float half_to_float(ushort bits) {
    return vload_half(0, (const half *)&bits);
}
"""
_FLOAT_TO_HALF = """\
static inline ushort float_to_half(float x) {
    ushort bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}
"""
_FAIL_CHECK = f"""\
// The first thread to fail leaves its check's number in the status, and above that the index.
static inline void fail_check(__global uchar *status, uint number, long index) {{
    const long limit = {INDEX_LIMIT:#x}L;
    const ulong word = ((ulong)max(min(index, limit), -limit) << {CHECK_BITS}) | number;
    __global uint *halves = (__global uint *)status;
    if (atomic_cmpxchg(halves, 0u, (uint)word) == 0u) {{
        halves[1] = (uint)(word >> 32);
    }}
}}
"""
_OPAQUE = """\
// NVIDIA's compiler would drop the shift that made x, in turning products of bytes into dp4a.
static inline int opaque(int x) {
#if defined(__NV_CL_C_VERSION) || defined(cl_nv_pragma_unroll) || defined(__CUDACC__)
    asm("mov.b32 %0, %1;" : "=r"(x) : "r"(x));
#endif
    return x;
}
"""

HELPERS = {
    **{f"floor_div_{type}": _FLOOR_DIV.format(type=type) for type in ("int", "long")},
    **{
        f"{name}_{type}": _EXTREME.format(name=name, short=name[:3], relation=relation, type=type)
        for name, relation in (("maximum", ">"), ("minimum", "<"))
        for type in ("float", "double")
    },
    "half_to_float": _HALF_TO_FLOAT,
    "float_to_half": _FLOAT_TO_HALF,
    "fail_check": _FAIL_CHECK,
    "opaque": _OPAQUE,
}
_CALL = re.compile(rf"\b({'|'.join(HELPERS)})\(")


def helpers_called_by(code: str) -> list[str]:
    """Their definitions."""
    called = set(_CALL.findall(code))
    return [definition for name, definition in HELPERS.items() if name in called]
