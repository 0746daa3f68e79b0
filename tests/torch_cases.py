"""Small uses of PyTorch's operators, in groups that are each exported as one program.

A case is an expression of `t` (torch), `f` (its functional) and the tensors of `operands`.
"""

import torch

# fmt: off
GROUPS = {
    "arithmetic": """
        x.abs().sqrt(), -x, x.sign(), x.reciprocal(), (x * x).rsqrt(), x.erf(), x.exp(), x.exp2(), x.expm1()
        x.log(), x.log2(), x.log10(), x.log1p(), x.sin(), x.cos(), x.tan(), x.asin(), x.acos(), x.atan()
        x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(), x.atanh(), t.atan2(x, y), n.sin(), n.abs(), n.sign()
        x.floor(), x.ceil(), x.trunc(), (n / 2).round(), n.floor(), x.frac()
        t.add(x, v, alpha=2), 1 - x, x * n, n / 2, n * 0.5, n.int() + n, m + m, m * m, half * 0.1, half + x, x + s.double()
        n // -3, n % -3, n.fmod(3), x % 0.7, x.fmod(0.7), 5 % (n + 20), t.div(n, 3, rounding_mode="trunc"), t.div(x, y, rounding_mode="trunc"), x // y
        x**2, x**0.5, x**-0.5, 2**x, x.abs() ** y, n**3, t.maximum(x, v), t.minimum(n, x), t.maximum(m, ~m)
        x.clamp(-0.5, 0.5), x.clamp(min=0), n.clamp(max=1.5), x.clamp(y, v), t.lerp(x, y, 0.3), t.addcmul(x, y, v, value=2)
        x > 0, n <= 0.5, n == x, m != m.flip(0), m < m.flip(0), x.log().isnan(), (x / 0).isinf(), n.isnan(), x.log().nan_to_num()
        n & 5, n | n.flip(0), m ^ m.flip(1), ~n, n << 2, n >> 1, t.logical_and(x, n), t.logical_or(m, n), t.logical_not(n)
        t.where(m, x, 0), t.where(m, n, v), x.masked_fill(m, -t.inf)
    """,
    "activations": """
        f.relu(x), n.relu(), f.relu6(x * 9), x.sigmoid(), f.silu(x), f.mish(x), f.gelu(x), f.gelu(x, approximate="tanh"), f.gelu(half)
        f.leaky_relu(x, 0.2), f.prelu(x, v), f.elu(x, 0.5), f.selu(x), f.celu(x, 2), f.hardsigmoid(x * 4), f.hardswish(x * 4)
        f.softplus(x), f.softplus(x, 2, 1), f.logsigmoid(x), f.glu(x), f.softsign(x), f.threshold(x, 0.1, 2), f.dropout(x, training=False)
        x.softmax(0), x.log_softmax(-1), s.softmax(0), half.softmax(1, dtype=t.float32)
    """,
    "shapes": """
        x.view(2, -1), x.t(), x[None, :, None].squeeze(), v.expand(2, -1), image.permute(0, -1, 1, 2).flatten(1)
        x[1:, ::2], x[-1], x[:, -9:2], x[2:1], *x.split(3, 1), *x.unbind(), *x.chunk(2, -1), x.narrow(1, 1, 2)
        t.cat([x, n, x[:0]]), t.cat([x, v[:0]], -1), t.stack([x, y], 1), v.repeat(2, 2), x.flip(0, -1), x.roll(1, 1), x.repeat_interleave(2, 0)
        x.tril(), x.triu(1), m.tril(-1), x.diagonal(1), image.diagonal(-2, 3, 1), x.unfold(1, 2, 2), image.unfold(-2, 3, 2), t.diag(v)
        f.pad(x, (1, -1, 2, 0), value=3), f.pad(image, (1, 2, 0, 1), "reflect"), f.pad(image, (1, 2, 0, 1), "replicate"), f.pad(image, (1, 2, 0, 1), "circular")
        f.pixel_shuffle(image, 2), x.to(t.int32), n.bool(), x.double(), x.view(t.int32), x.detach().clone()
        t.zeros(2, 3), t.ones_like(n), x.new_full((2,), 1.5), t.arange(5), t.arange(1, 2, 0.3), t.eye(3), t.linspace(0, 1, 4), t.tensor([1, 2]) + 1
    """,
    "indexing": """
        f.embedding(i, x), x.index_select(1, i[0]), x.gather(1, i), x.gather(0, i[:, :1]), f.one_hot(i, 3)
        x[i], x[:, -i], x[i, i[0]], image[:, i, i], image[:, i, :, i[0]], image[:, :, i[0, :, None], i[1]]
        x.scatter(1, i, y), x.scatter(0, i, 2.5), x.scatter_add(1, i * 0, y), x.index_add(0, i[0], y[:2]), x.index_copy(1, i[0], y[:, :2])
        x.scatter_reduce(1, i * 0, y, "amax", include_self=False), x.scatter_reduce(0, i, y, "mean"), x.scatter_reduce(0, i, y, "prod")
        x.index_put((i[0],), v), x.index_put((i, i * 0), s, True), x.index_put((m,), s), x.index_put((m[:, 0],), s, True)
        put(image, (slice(None), i[0], i[1]), s), put(image, (slice(None), i[0], slice(None), i[1]), image[0, 0, :, 0])
        put(x, (slice(None), slice(1, 3)), y[:, :2]), put(x, (slice(None), slice(None, None, 2)), 7), put(x, -1, v), put(x, 0, 1)
    """,
    "reductions": """
        x.sum(), x.sum(-1, True), m.sum(0), n.int().sum(), x.prod(), x.prod(0), x.mean(), image.mean((-1, 0)), s.sum(0), half.sum(1)
        x.max(), x.min(), x.amax(0), m.amin(1), *x.max(1), *n.min(0, True), x.argmax(), x.argmin(1, True)
        m.any(), m.all(1), n.any(0, True), x.var(1), x.std(0, correction=0), *t.var_mean(x), x.logsumexp(1)
        x.norm(), x.norm(1, 1), x.norm(3, 0), x.norm(t.inf), n.float().norm(0), f.normalize(x), f.cosine_similarity(x, y)
        x.cumsum(1), m.cumsum(-1), x.cumprod(0), x.logcumsumexp(1), *x.sort(), *n.sort(dim=0, descending=True, stable=True), *x.topk(2), *x.topk(1, 0, False)
        f.cross_entropy(x[:2], i[0]), f.mse_loss(x, y)
    """,
    "layers": """
        x @ y.t(), x @ v, v @ v, image @ image.mT, f.linear(image[..., :4], x, v[:3]), n @ n.t(), half @ half.t(), t.outer(v, v)
        t.addmm(v[:3], x, y.t(), beta=0.5, alpha=2), t.addmv(v[:3], x, v), t.baddbmm(s, q[0], q[1].mT, beta=0), t.einsum("bhqd,bhkd->bqk", q, q)
        f.layer_norm(x, [4], v, v), f.layer_norm(image, [7, 6]), f.rms_norm(x, [4], v), f.rms_norm(half, [4], eps=1e-3)
        f.group_norm(image, 2, v, v), f.instance_norm(image), f.batch_norm(image, v, v * v, v, v), f.batch_norm(x, None, None, training=True), f.local_response_norm(image, 3)
        attend(q, q, q), attend(q, q[:, :, :3], q[:, :, 2:], is_causal=True, scale=0.3), attend(q, q[:, :2], q[:, 2:], enable_gqa=True)
        attend(q[:, :, :3], q[:, :, :4], q[:, :, 1:], m), attend(q[0, :, :3], q[1, :, :4], q[1, :, 1:], x), attend(x, y, x), attend(q[None], q[:1], q[1:])
    """,
    "images": """
        f.conv2d(image, w, v, 2, 1), f.conv2d(image, w[:, :2], None, 1, "same", 2, 2), f.conv1d(image[0], w[:, :1, 0].expand(4, 7, 3)), f.conv3d(image[:, None], w[:, None])
        f.conv_transpose2d(image, w, v, 2, 1, 1), f.conv_transpose1d(image[:, :, 0], w[:, :, 0], stride=3, groups=2)
        f.max_pool2d(image, 3, 2, 1), *f.max_pool2d(image[0], 2, dilation=2, ceil_mode=True, return_indices=True), f.max_pool1d(x, 2), f.max_pool3d(image, 2)
        f.avg_pool2d(image, 3, 2, 1, True), f.avg_pool2d(image, 2, 2, 1, True, False), f.avg_pool2d(image, 2, divisor_override=3), f.avg_pool1d(x, 2), f.avg_pool3d(image, 2)
        f.adaptive_avg_pool2d(image, 1), image.as_strided((2, 1, 4, 7, 6), (168, 5, 42, 6, 1)), f.adaptive_avg_pool2d(image, (3, 4)), f.adaptive_avg_pool1d(x, 3), f.adaptive_max_pool2d(image, (2, 4))
        f.interpolate(image, scale_factor=2), f.interpolate(image, (9, 4), mode="nearest-exact"), f.interpolate(image, scale_factor=1.7, mode="bilinear")
        f.interpolate(image, (4, 9), mode="bilinear", align_corners=True), f.interpolate(image, (9, 9), mode="bicubic"), f.interpolate(image[0], 9, mode="linear")
        f.interpolate(image, (3, 4), mode="bilinear", antialias=True), f.interpolate(image, (3, 4), mode="bicubic", antialias=True)
        f.grid_sample(image, q[..., :2], align_corners=False), f.unfold(image, 3, padding=1), f.fold(f.unfold(image, 2, stride=2), (7, 6), 2, stride=2)
    """,
    "ccuo": """
        t.ops.ccuo.rmsnorm(x, v, axis=1), *t.ops.ccuo.topk_softmax(x, k=2), t.ops.ccuo.concat([x, y], axis=0)
        t.ops.ccuo.cast(x, element=t.int8), t.ops.ccuo.iota(shape=[2, 3], axis=1)
    """,
}
# fmt: on


def operands():
    generator = torch.Generator().manual_seed(0)
    shapes = {"x": (3, 4), "y": (3, 4), "v": (4,), "s": (), "image": (2, 4, 7, 6)}
    shapes |= {"w": (4, 4, 3, 3), "q": (2, 4, 5, 8)}
    drawn = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    whole = {"n": torch.arange(-5, 7).reshape(3, 4), "i": torch.tensor([[2, 0], [1, 2]])}
    return drawn | whole | {"m": drawn["y"] > 0, "half": drawn["x"].bfloat16()}


def put(x, subscript, values):
    x = x.clone()
    x[subscript] = values
    return x


class Cases(torch.nn.Module):
    """Returns the results of each line, under its text."""

    def __init__(self, text):
        super().__init__()
        self.lines = [line.strip() for line in text.strip().splitlines()]

    def forward(self, **tensors):
        f = torch.nn.functional
        scope = {
            "t": torch,
            "f": f,
            "put": put,
            "attend": f.scaled_dot_product_attention,
            **tensors,
        }
        return {line: eval(f"[{line}]", scope) for line in self.lines}


# Of x [batch, tokens, 8] and an image [batch, 2, height, width], for every size.
SIZED = """
    x.view(-1, 4), x.flatten(1), x[:, 1:], x[:, -1], x[:, ::2], x[:, : x.shape[1] // 2], *x.chunk(2, -1), x.sum(1) / x.shape[1]
    t.cat([x, x[:, :1]], 1), f.pad(x, (0, 0, 1, x.shape[0])), x.repeat(1, 2, 1), x.flip(1), x[:, None].expand(-1, 3, -1, -1), put(x, (slice(None), slice(0, None, 2)), 7)
    t.arange(x.shape[1]) < x.shape[0], t.ones(x.shape[1], x.shape[1]).tril(), (x @ x.mT).diagonal(0, 1, 2), x.amax(1), attend(x, x, x, is_causal=True)
    f.interpolate(f.conv2d(image, t.ones(3, 2, 3, 3), None, 2, 1).relu(), scale_factor=2), f.interpolate(image, (41, 100)), f.interpolate(image, scale_factor=1.5, mode="nearest-exact")
    f.interpolate(image, scale_factor=1.25, mode="bilinear"), f.interpolate(image, (5, x.shape[1]), mode="bicubic", align_corners=True), f.adaptive_avg_pool2d(image, 1)
"""


def sized_operands(batch, tokens, height, width):
    return {"x": torch.randn(batch, tokens, 8), "image": torch.randn(batch, 2, height, width)}
