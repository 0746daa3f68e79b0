"""Cascades, stream ports and vectors in a core's own code."""

import ml_dtypes
import numpy as np
import pytest
from core_designs import BUFFER, design, line_of, loop

import tegula
from tegula import DesignFault, TegulaError

X = np.arange(64, dtype=np.int32) * 7 - 100
V = "vector<16xi32>"
LOAD = f"%v = vector.load %a[%i] : {BUFFER}, {V}"
STORE = f"vector.store %w, %b[%i] : {BUFFER}, {V}"
PUT = loop(f"{LOAD}\naie.put_cascade(%v : {V})", step=16)
GET = loop(f"%w = aie.get_cascade() : {V}\n{STORE}", step=16)
FLOW = "aie.cascade_flow(%one, %two)"


def output(text, x=X, **options):
    return tegula.simulate(text, {"arg0": x}, strict=True, **options).outputs["arg1"]


@pytest.mark.parametrize(("tile", "parts"), [
    ((0, 2), FLOW),
    ((1, 3), FLOW),
    ((0, 2), ""),
    ((1, 3), "aie.configure_cascade(%one, North, East)\naie.configure_cascade(%two, West, South)"),
])  # fmt: skip
def test_a_cascade_goes_south_or_east(tile, parts):
    np.testing.assert_array_equal(output(design(PUT, GET, parts=parts, tile=tile)), X)


def test_a_cascade_carries_bits_whatever_their_type():
    get = (
        f"%h = aie.get_cascade() : vector<32xbf16>\n%w = vector.bitcast %h : vector<32xbf16> to {V}"
    )
    np.testing.assert_array_equal(output(design(PUT, loop(f"{get}\n{STORE}", step=16))), X)


def test_a_cascade_takes_as_long_without_data():
    text = design(PUT, GET)
    assert tegula.simulate(text, timing_only=True).cycles == tegula.simulate(text).cycles


@pytest.mark.parametrize(("options", "words"), [
    ({"tile": (0, 4), "parts": FLOW}, "only to the next tile south or east"),
    ({"tile": (1, 2), "parts": FLOW}, "only to the next tile south or east"),
    ({"parts": "aie.cascade_flow(%one, %shim)"}, "have no cascade"),
    ({"parts": "aie.configure_cascade(%one, South, East)"}, "North or West as its input"),
    ({"parts": "aie.configure_cascade(%one, North, West)"}, "South or East as its output"),
    ({"parts": f"{FLOW}\naie.configure_cascade(%one, North, East)"}, "it is South already"),
])  # fmt: skip
def test_a_cascade_that_the_array_lacks_is_refused(options, words):
    with pytest.raises(TegulaError, match=words):
        output(design(PUT, GET, **options))


def test_a_cascade_has_512_bits():
    with pytest.raises(TegulaError, match="needs 512 bits"):
        output(design("", "%w = aie.get_cascade() : vector<8xi32>"))


def test_a_deadlock_names_the_cascade_that_faces_away():
    text = design(PUT, GET, tile=(1, 3))
    with pytest.raises(DesignFault, match=r"cascade from tile \(1, 4\), where no core") as caught:
        output(text)
    assert line_of(text, "aie.get_cascade") in str(caught.value)


def behind_a_lock(words):
    """The receiver starts only when the sender has put that many."""
    put = loop(f"{LOAD}\naie.put_cascade(%v : {V})", stop=words)
    first, second = "aie.use_lock(%go, Release, 1)", "aie.use_lock(%go, AcquireGreaterEqual, 1)"
    return design(f"{put}\n{first}", f"{second}\n{GET}", parts="%go = aie.lock(%one)")


def test_a_cascade_holds_four_words():
    np.testing.assert_array_equal(output(behind_a_lock(4))[16:32], X[1:17])
    with pytest.raises(DesignFault, match=r"waits for room in the cascade to tile \(0, 2\)"):
        output(behind_a_lock(5))


@pytest.mark.parametrize("is_before", [True, False])
def test_a_cascade_orders_what_was_written_before_it(is_before):
    write = f"memref.copy %a, %shared : {BUFFER} to {BUFFER}"
    put = f"%z = arith.constant dense<0> : {V}\naie.put_cascade(%z : {V})"
    get = f"%z = aie.get_cascade() : {V}\nmemref.copy %shared, %b : {BUFFER} to {BUFFER}"
    first = f"{write}\n{put}" if is_before else f"{put}\n{write}"
    text = design(first, get, parts=f"%shared = aie.buffer(%one) : {BUFFER}")
    kinds = {warning.kind for warning in tegula.simulate(text).warnings}
    assert ("race" in kinds) != is_before


def streaming(port=0, parts="aie.flow(%one, Core : 0, %two, Core : 0)"):
    constant = f"%port = arith.constant {port} : i32\n"
    put = f"%v = memref.load %a[%i] : {BUFFER}\naie.put_stream(%port : i32, %v : i32)"
    get = "%f = aie.get_stream(%port : i32) : f32\n%w = arith.bitcast %f : f32 to i32"
    store = f"memref.store %w, %b[%i] : {BUFFER}"
    return design(
        constant + loop(put), constant + loop(f"{get}\n{store}"), parts=parts, tile=(2, 5)
    )


def test_a_stream_joins_two_cores():
    x = np.linspace(-3, 3, 64, dtype=np.float32).view(np.int32)
    np.testing.assert_array_equal(output(streaming(), x), x)


def test_a_wide_value_is_four_words():
    port = "%port = arith.constant 0 : i32\n"
    get = f"%v = aie.get_stream(%port : i32) : i32\nmemref.store %v, %b[%i] : {BUFFER}"
    put = f"%v = memref.load %a[%i] : {BUFFER}\naie.put_stream(%port : i32, %v : i32)"
    relay = "%v = aie.get_stream(%port : i32) : i128\naie.put_stream(%port : i32, %v : i128)"
    parts = f"""%mid = aie.tile(1, 2)
      aie.flow(%one, Core : 0, %mid, Core : 0)
      aie.flow(%mid, Core : 0, %two, Core : 0)
      aie.core(%mid) {{ {port} {loop(relay, stop=16)} aie.end }}"""
    np.testing.assert_array_equal(
        output(design(port + loop(put), port + loop(get), parts=parts)), X
    )


def test_a_stream_needs_its_port_and_a_flow():
    with pytest.raises(TegulaError, match="only the stream port 0, not 1"):
        output(streaming(port=1))
    with pytest.raises(DesignFault, match=r"Core input 0 of tile \(2, 5\)"):
        output(streaming(parts=""))
    ends = "aie.packet_source<%one, Core : 0>\naie.packet_dest<%two, Core : 0>"
    with pytest.raises(TegulaError, match="does not model packets that a core sends"):
        output(streaming(parts=f"aie.packet_flow(1) {{ {ends} }}"))


ROWS = X.reshape(4, 16)
LAST = np.arange(16) == 15


@pytest.mark.parametrize(("code", "expected"), [
    (f"%w = arith.muli %v, %v : {V}", ROWS * ROWS),
    (f"%k = arith.constant dense<3> : {V}\n%w = arith.subi %k, %v : {V}", 3 - ROWS),
    (f"%s = vector.reduction <add>, %v : {V} into i32\n%w = vector.broadcast %s : i32 to {V}", ROWS.sum(1, keepdims=True)),
    (f"%s = vector.extract %v[2] : i32 from {V}\n%w = vector.splat %s : {V}", ROWS[:, 2:3]),
    (f"%s = arith.constant 9 : i32\n%w = vector.insert %s, %v[15] : i32 into {V}", np.where(LAST, 9, ROWS)),
    (f"%z = arith.constant dense<0> : {V}\n%m = arith.cmpi slt, %v, %z : {V}\n%w = arith.select %m, %z, %v : vector<16xi1>, {V}", np.maximum(ROWS, 0)),
    (f"%f = arith.sitofp %v : {V} to vector<16xf32>\n%g = vector.fma %f, %f, %f : vector<16xf32>\n%w = arith.fptosi %g : vector<16xf32> to {V}", ROWS * ROWS + ROWS),
    (f"%f = arith.sitofp %v : {V} to vector<16xf32>\n%g = math.absf %f : vector<16xf32>\n%w = arith.fptosi %g : vector<16xf32> to {V}", abs(ROWS)),
])  # fmt: skip
def test_ops_on_vectors_match_numpy(code, expected):
    result = output(design(loop(f"{LOAD}\n{code}\n{STORE}", step=16)))
    np.testing.assert_array_equal(result.reshape(4, 16), np.broadcast_to(expected, (4, 16)))


def test_transfers_of_bf16_pad_and_clip_at_the_end():
    type, lanes = "memref<64xbf16>", "vector<24xbf16>"
    body = f"""%pad = arith.constant 2.0 : bf16
      %v = vector.transfer_read %a[%i], %pad : {type}, {lanes}
      %r = vector.shuffle %v, %v {list(range(1, 25))} : {lanes}, {lanes}
      %w = arith.addf %v, %r : {lanes}
      vector.transfer_write %w, %b[%i] : {lanes}, {type}"""
    x = (X / 3).astype(ml_dtypes.bfloat16)
    rows = np.append(x, np.full(8, 2, x.dtype)).reshape(3, 24)
    expected = (rows + np.roll(rows, -1, 1)).ravel()[:64]
    np.testing.assert_array_equal(output(design(loop(body, step=24), type=type), x), expected)


def test_a_transfer_follows_its_permutation_map():
    type = "memref<8x8xi32>"
    body = f"""%pad = arith.constant 0 : i32
      %v = vector.transfer_read %a[%from, %i], %pad {{in_bounds = [true], permutation_map = affine_map<(r, c) -> (r)>}} : {type}, vector<8xi32>
      vector.store %v, %b[%i, %from] : {type}, vector<8xi32>"""
    x = X.reshape(8, 8)
    np.testing.assert_array_equal(output(design(loop(body, stop=8), type=type), x), x.T)


@pytest.mark.parametrize("access", [
    LOAD,
    f"%p = arith.constant 0 : i32\n%v = vector.transfer_read %a[%i], %p {{in_bounds = [true]}} : {BUFFER}, {V}",
    f"%w = arith.constant dense<1> : {V}\n{STORE}",
])  # fmt: skip
def test_a_vector_past_the_end_is_a_fault(access):
    with pytest.raises(DesignFault, match="index 64 is out of range for an axis of 64"):
        output(design(loop(access, step=25)))


def test_a_vector_of_unwritten_memory_is_reported():
    text = design(loop(f"%w = vector.load %b[%i] : {BUFFER}, {V}\n{STORE}", step=16))
    assert [warning.kind for warning in tegula.simulate(text).warnings] == ["never-written"]
