"""One small decoder, in the spellings that exporters have for it."""

import numpy as np
import onnx
from harness import model_of

VOCABULARY, POSITIONS = 11, 12
PAIRS = {"present.*": "past.*"}

# Four heads of width 8 share two key heads. Each spelling gives the positions, and then goes from
# q, k and v, as [batch, tokens, heads * 8], to y, likewise, and to the presents pk and pv.
_BY_HEAD = """
    q4 = Reshape(q, split)  qh = Transpose<perm=[0, 2, 1, 3]>(q4)
    k4 = Reshape(k, split)  kh = Transpose<perm=[0, 2, 1, 3]>(k4)
    v4 = Reshape(v, split)  vh = Transpose<perm=[0, 2, 1, 3]>(v4)
    pk = Concat<axis=-2>(old_k, kh)  pv = Concat<axis=2>(old_v, vh)
"""
_REPEATED = """
    b = Shape<end=1>(pk)  n = Shape<start=2, end=3>(pk)  wide = Concat<axis=0>(b, two, two, n, eight)
    all_heads = Concat<axis=0>(b, four, minus, eight)
    k5 = Unsqueeze(pk, two)  ke = Expand(k5, wide)  keys = Reshape(ke, all_heads)
    v5 = Unsqueeze(pv, two)  ve = Expand(v5, wide)  values = Reshape(ve, all_heads)
"""
_JOINED = """
    yh = MatMul(weights, values)  yt = Transpose<perm=[0, 2, 1, 3]>(yh)  y = Reshape(yt, join)
"""
_COUNTED = """
    t1 = Shape<start=1>(ids)  t = Squeeze(t1)  l1 = Shape<start=2, end=3>(old_k)  l = Squeeze(l1)
    sum = Add(l, t)  sum1 = Add(l1, t1)  row = Range(l, sum, i1)  columns = Range(i0, sum, i1)
    rows = Unsqueeze(row, one)
"""
_FROM_SHAPE = _COUNTED + "positions = Unsqueeze(row, zero)"
_MASK = ", int64[batch, total] mask"
_PRODUCT = "kt = Transpose<perm=[0, 1, 3, 2]>(keys)  raw = MatMul(qh, kt)  scores = Mul(raw, scale)"

SPELLINGS = {
    "dynamo": ("", _FROM_SHAPE, _BY_HEAD + _REPEATED + """
        seen = LessOrEqual(columns, rows)  square = Concat<axis=0>(one, one, t1, sum1)
        seen4 = Expand(seen, square)  bias = Where(seen4, f0, lowest)
        shape = Shape(keys)  lead = Slice(shape, zero, two)  count = Slice(shape, two, three)
        flat = Concat<axis=0>(minus, count, eight)  back = Concat<axis=0>(lead, eight, count)
        k3 = Reshape(keys, flat)  t3 = Transpose<perm=[0, 2, 1]>(k3)  kt = Reshape(t3, back)
        root = Sqrt(scale)  qs = Mul(qh, root)  ks = Mul(kt, root)
        raw = MatMul(qs, ks)  biased = Add(raw, bias)  soft = Softmax(biased)
        nan = IsNaN(soft)  weights = Where(nan, f0, soft)
    """ + _JOINED),
    "sliced_table": ("", _FROM_SHAPE, _BY_HEAD + _REPEATED + _PRODUCT + """
        some = Slice(triangle, l1, sum1, zero)  seen = Slice(some, zero, sum1, one)
        biased = Where(seen, scores, lowest)  weights = Softmax(biased)
    """ + _JOINED),
    "capped": ("", _FROM_SHAPE, _BY_HEAD + _REPEATED + _PRODUCT + """
        cap = Constant<value_float=3.0>()  small = Div(scores, cap)  bent = Tanh(small)
        capped = Mul(bent, cap)  seen = LessOrEqual(columns, rows)
        biased = Where(seen, capped, lowest)  weights = Softmax(biased)
    """ + _JOINED),
    "multi_head": (_MASK, _FROM_SHAPE, """
        real = Cast<to=6>(mask)  few = Slice(q, zero, sixteen, two)
        half, pk, pv = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(few, k, v, "", real, "", old_k, old_v)
        y = Concat<axis=2>(half, half)
    """),
    "optimum": (_MASK + ", int64[batch, tokens] positions", _COUNTED, _BY_HEAD + _REPEATED + _PRODUCT + """
        square = Concat<axis=0>(t1, sum1)  full = ConstantOfShape<value=float[1] {-1e30}>(square)
        after = Add(l, i1)  future = Trilu(full, after)
        mask4 = Unsqueeze(mask, one_two)  real = Cast<to=9>(mask4)  bias = Where(real, future, lowest)
        cut = Slice(bias, zero, n, three)  biased = Add(scores, cut)  weights = Softmax(biased)
    """ + _JOINED),
    "summed_mask": (_MASK, _COUNTED + """
        counts = CumSum(mask, i1)  back = Neg(t1)  last = Slice(counts, back, end, one)
        positions = Sub(last, i1)
    """, _BY_HEAD + _REPEATED + _PRODUCT + """
        batch = Squeeze(b)  each = Range(i0, batch, i1)  firsts = Mul(each, sum)
        lifted = Reshape(firsts, apart)  places = Add(lifted, columns)
        flat = Reshape(mask, minus)  picked = Gather(flat, places)  real = Cast<to=9>(picked)
        causal = LessOrEqual(columns, rows)  seen = And(real, causal)
        biased = Where(seen, scores, lowest)  peak = ReduceMax(biased, three)
        shifted = Sub(biased, peak)  terms = Exp(shifted)  totals = ReduceSum(terms, three)
        weights = Div(terms, totals)
    """ + _JOINED),
    "attention": (_MASK, _FROM_SHAPE, """
        real = Cast<to=9>(mask)  real4 = Unsqueeze(real, one_two)
        square = Concat<axis=0>(one, one, t1, sum1)  seen = Expand(real4, square)
        y, pk, pv = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(q, k, v, seen, old_k, old_v)
    """),
    "grouped": (_MASK, _FROM_SHAPE, """
        counts = ReduceSum<keepdims=0>(mask, one)  less = Sub(counts, i1)  last = Cast<to=6>(less)
        shape = Shape(mask)  all = Gather(shape, i1)  total = Cast<to=6>(all)
        y, pk, pv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, k, v, old_k, old_v, last, total)
    """),
}  # fmt: skip

_DECODER = """
(int64[batch, tokens] ids, float[batch, 2, past, 8] old_k, float[batch, 2, past, 8] old_v INPUTS)
=> (float[batch, tokens, 11] logits, float[batch, 2, total, 8] pk, float[batch, 2, total, 8] pv)
<int64 i0 = {0}, int64 i1 = {1}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
 int64[1] three = {3}, int64[1] four = {4}, int64[1] eight = {8}, int64[1] sixteen = {16},
 int64[1] minus = {-1},
 int64[1] end = {9223372036854775807}, int64[2] one_two = {1, 2}, int64[4] split = {0, 0, -1, 8},
 int64[3] join = {0, 0, 32}, int64[4] apart = {-1, 1, 1, 1},
 float f0 = {0}, float lowest = {-3.4e38}, float scale = {0.35355339}>
{
    POSITIONS
    words = Gather(by_word, ids)  spots = Gather(by_position, positions)  x = Add(words, spots)
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    ATTENTION
    logits = MatMul(y, head)
}
"""
_NAMES = {"old_k": "past.key", "old_v": "past.value", "pk": "present.key", "pv": "present.value"}


def decoder(spelling):
    text = _DECODER
    for gap, part in zip(("INPUTS", "POSITIONS", "ATTENTION"), SPELLINGS[spelling], strict=True):
        text = text.replace(gap, part)
    model, rng = model_of(text, opset=23), np.random.default_rng(0)
    shapes = {"by_word": (VOCABULARY, 6), "by_position": (POSITIONS, 6), "head": (32, VOCABULARY)}
    shapes |= {"wq": (6, 32), "wk": (6, 16), "wv": (6, 16)}
    weights = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    weights["triangle"] = np.tri(POSITIONS, dtype=bool)
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    for port in (*graph.input, *graph.output):
        port.name = _NAMES.get(port.name, port.name)
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [_NAMES.get(name, name) for name in names]
    return model


def step_inputs(ports, ids, length):
    """Those that the spelling takes, for tokens that follow `length` others."""
    batch, tokens = ids.shape
    positions = np.tile(np.arange(length, length + tokens), (batch, 1))
    known = {
        "ids": ids,
        "mask": np.ones((batch, length + tokens), np.int64),
        "positions": positions,
    }
    return {port.name: known[port.name] for port in ports if port.name in known}
