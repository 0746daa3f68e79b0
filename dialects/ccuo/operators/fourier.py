"""Fourier transforms. The last axis of a signal holds a real part, or that and an imaginary one.

They compute in f64, since a spectrum's weak bins would drown in the roundoff of its strong ones.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import inverse_permutation, with_axis
from ....support.sizes import require_at_most
from ....support.tensors.elements import F64, FLOATS, Array, TensorSpec
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_same, require_table
from ..tolerance import ROUNDED, roundoff
from .borders import Pad
from .creation import indices_along
from .indexing import Gather
from .rearranging import Flip, sliced

_MOST_RADIX = 32  # Each stage is a matrix product, whose cost for one point grows with its radix.
_MOST_DENSE = 64
_MOST_DENSE_PRIME = 256  # From here on, Bluestein's two longer transforms are cheaper.
_ROUNDINGS = 256  # Of one term, through the stages of the longest transform.


def _roots(exponents: Array, order: int) -> Array:
    """Powers of the root of unity. A negative order turns the other way."""
    return np.exp(-2j * np.pi * (exponents % order) / order)


def _real_form(matrix: Array, parts: int) -> Array:
    """Of a complex matrix, as [row, its part, the column's part, column]."""
    blocks = np.array([[np.real(matrix), -np.imag(matrix)], [np.imag(matrix), np.real(matrix)]])
    return blocks[:, :parts].transpose(2, 0, 1, 3)


def _times(x: Tensor, factors: Array) -> Tensor:
    """x of [..., parts, n] times complex constants of [..., n]."""
    if x.shape[-2] == 1:
        return x * np.stack([np.real(factors), np.imag(factors)], -2)
    swapped = x.apply(Flip((x.spec.rank - 2,)))
    return x * np.real(factors)[..., None, :] + swapped * np.stack(
        [-np.imag(factors), np.imag(factors)], -2
    )


def _transformed(x: Tensor, sign: int) -> Tensor:
    """From [lines, parts, n] to [lines, 2, n], by Cooley and Tukey's splitting."""
    lines, parts, n = x.shape
    require_table(2, n)  # The twiddle factors.
    radix = max(r for r in range(1, min(math.isqrt(n), _MOST_RADIX) + 1) if n % r == 0)
    if n <= (_MOST_DENSE if radix > 1 else _MOST_DENSE_PRIME):
        matrix = _real_form(_roots(np.outer(range(n), range(n)), sign * n), parts)
        by_input = matrix.transpose(2, 3, 1, 0).reshape(parts * n, 2 * n)
        return (x.reshape((lines, parts * n)) @ by_input).reshape((lines, 2, n))
    if radix == 1:
        return _by_convolution(x, sign)
    rest, bins = n // radix, range(radix)
    matrix = _real_form(_roots(np.outer(bins, bins), sign * radix), parts)
    columns = x.graph.constant(matrix.reshape(2 * radix, -1)) @ x.reshape(
        (lines, parts * radix, rest)
    )
    twiddles = _roots(np.outer(bins, range(rest)), sign * n)
    turned = _times(columns.reshape((lines, radix, 2, rest)), twiddles)
    rows = _transformed(turned.reshape((lines * radix, 2, rest)), sign)
    return rows.reshape((lines, radix, 2, rest)).transpose((0, 2, 3, 1)).reshape((lines, 2, n))


def _by_convolution(x: Tensor, sign: int) -> Tensor:
    """Bluestein's: since 2jk = j² + k² - (k - j)², any length is a convolution with a chirp."""
    n = x.shape[-1]
    require_table(2, size := 1 << (2 * n - 2).bit_length())
    chirp = _roots(np.arange(n) ** 2, sign * 2 * n)
    response = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    spectrum = _transformed(_times(x, chirp).apply(Pad((0, 0, 0), (0, 0, size - n))), 1)
    convolved = _transformed(_times(spectrum, np.fft.fft(response) / size), -1)
    return _times(sliced(convolved, 2, 0, n), chirp)


@operator
class Dft(Composite):
    """The discrete Fourier transform of `length` points along `axis`, in O(n log n).

    The last axis of x holds a real part, or a real and an imaginary one; that of the result holds
    both. x is first cut or padded with zeros to `length`. The `inverse` divides by it. If
    `onesided`, a real signal gives only its first length / 2 + 1 bins, and the inverse takes that
    many and gives only a real part. A line with NaN or infinity in it gives NaN throughout.
    """

    name = "dft"
    static_axes = (("length", "its value"),)
    elements = FLOATS
    tolerance = ROUNDED
    axis: int
    length: int
    inverse: bool = False
    onesided: bool = False

    @property
    def _bins(self) -> int:
        return self.length // 2 + 1 if self.onesided else self.length

    @property
    def _taken(self) -> int:
        return self._bins if self.inverse else self.length

    def infer(self, operands: Specs) -> TensorSpec:
        (x,) = operands
        parts = (1,) if self.onesided and not self.inverse else (1, 2)
        if x.rank < 2 or x.shape[-1] not in parts:
            raise TegulaError(f"needs a last axis of {' or '.join(map(str, parts))}, but has {x}")
        if not 0 <= self.axis < x.rank - 1:
            raise TegulaError(f"names axis {self.axis}, but those of {x} are 0 to {x.rank - 2}")
        require_at_most(1, self.length, f"needs a length of at least 1, but has {self.length}")
        shape = with_axis(x.shape[:-1], self.axis, self.length if self.inverse else self._bins)
        return x.reshaped((*shape, 1 if self.inverse and self.onesided else 2))

    def _lines(self, x: Array) -> Array:
        is_half = self.inverse and self.onesided
        return x[*[slice(None)] * self.axis, : self.length // 2 + 1 if is_half else self.length]

    def reference(self, operands: Arrays) -> Array:
        x = self._lines(operands[0])
        if not x.size:
            return np.zeros(self.infer([TensorSpec.of(x)]).shape)
        signal = x[..., 0] + 1j * x[..., 1:].sum(-1)
        if self.inverse and self.onesided:
            result = np.fft.irfft(signal, self.length, self.axis)[..., None]
        else:
            forward = np.fft.rfft if self.onesided else np.fft.fft
            transform = np.fft.ifft if self.inverse else forward
            spectrum = transform(signal.real if self.onesided else signal, self.length, self.axis)
            result = np.stack([spectrum.real, spectrum.imag], -1)
        return np.where(np.isfinite(x).all((self.axis, -1), keepdims=True), result, np.nan)

    def operations(self, operands: Specs) -> int:
        """The customary 5 n log2 n for each line."""
        lines = math.prod(with_axis(operands[0].shape[:-1], self.axis, 1))
        return lines * round(5 * self.length * math.log2(self.length))

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        total = np.abs(self._lines(operands[0]).astype(np.float64)).sum(
            (self.axis, -1), keepdims=True
        )
        magnitudes = np.nan_to_num(total, posinf=0) * (2 / self.length if self.inverse else 1)
        return self.tolerance.bound(expected) + _ROUNDINGS * roundoff(F64) * magnitudes

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        (x,), n, result = operands, int(self.length), self.infer([operands[0].spec])
        last = x.spec.rank - 1
        order = (*(axis for axis in range(last) if axis != self.axis), last, self.axis)
        outer = [x.shape[axis] for axis in order[:-2]]
        x = x.transpose(order).reshape((math.prod(outer), x.shape[-1], x.shape[self.axis]))
        x = x.cast(F64).apply(Pad((0, 0, 0), (0, 0, int(self._taken) - x.shape[2])))
        x += x * 0  # Infinity becomes NaN, which every bin then gets.
        if self.inverse and self.onesided:
            require_table(2, n)
            mirrored = np.minimum(np.arange(n), n - np.arange(n))
            signs = np.array([np.ones(n), np.where(mirrored < np.arange(n), -1, 1)])
            x = x.graph.apply(Gather(2), x, x.graph.constant(mirrored)) * signs[: x.shape[1]]
        y = _transformed(x, -1) / n if self.inverse else _transformed(x, 1)
        y = sliced(sliced(y, 1, 0, result.shape[-1]), 2, 0, result.shape[self.axis])
        y = y.reshape((*outer, *y.shape[1:])).transpose(inverse_permutation(order))
        return y.cast(result.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(0, 3), [draw.special((2, 9, 2))]
        yield cls(1, 70, onesided=True), [draw((2, 75, 1))]
        yield cls(1, 6, inverse=True, onesided=True), [draw((3, 4, 2))]
        yield cls(0, 257, inverse=True), [draw((260, 1))]  # A long prime.
        yield cls(1, 2), [draw((0, 2, 1))]


@operator
class Stft(Composite):
    """The `dft` of each frame of a signal of [batch, samples, parts], times a window.

    Frames are as long as the window, and start `step` samples apart for as long as they fit. The
    result is of [batch, frames, bins, 2]. `onesided` needs a real signal.
    """

    name = "stft"
    static_axes = (("window", "its length"),)
    operands = ("signal", "window")
    elements = FLOATS
    tolerance = ROUNDED
    step: int
    onesided: bool = True

    def _dft(self, window: TensorSpec | Array | Tensor) -> Dft:
        return Dft(2, window.shape[0], onesided=self.onesided)

    def _framed(self, operands: Specs) -> TensorSpec:
        signal, window = operands
        require_same("element type", [signal.element, window.element])
        rule = "a signal of [batch, samples, parts] and a window that is no longer"
        refusal = f"needs {rule}, but has {signal} and {window}"
        if (signal.rank, window.rank) != (3, 1):
            raise TegulaError(refusal)
        require_at_most(window.shape[0], signal.shape[1], refusal)
        if self.step < 1:
            raise TegulaError(f"needs a step of at least 1, but has {self.step}")
        (batch, samples, parts), (length,) = signal.shape, window.shape
        return signal.reshaped((batch, (samples - length) // self.step + 1, length, parts))

    def infer(self, operands: Specs) -> TensorSpec:
        frames = self._framed(operands)
        return self._dft(operands[1]).infer([frames])

    def _frames(self, operands: Arrays) -> Array:
        signal, window = (operand.astype(np.float64) for operand in operands)
        frames = np.lib.stride_tricks.sliding_window_view(signal, len(window), 1)
        with np.errstate(all="ignore"):
            return (frames[:, :: self.step] * window).swapaxes(2, 3)

    def reference(self, operands: Arrays) -> Array:
        frames = self._frames(operands)
        return Dft(2, frames.shape[2], onesided=self.onesided).reference([frames])

    def operations(self, operands: Specs) -> int:
        frames = self._framed(operands)
        return frames.count + self._dft(operands[1]).operations([frames])

    def error_bound(self, operands: Arrays, expected: Array) -> Array:
        return self._dft(operands[1]).error_bound([self._frames(operands)], expected)

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        signal, window = operands
        shape = self._framed([signal.spec, window.spec]).shape[1:3]
        frame, sample = (indices_along(signal.graph, shape, axis) for axis in (0, 1))
        frames = signal.graph.apply(Gather(1), signal, frame * self.step + sample)
        weighted = frames.cast(F64) * window.cast(F64).reshape((shape[1], 1))
        return weighted.apply(self._dft(window)).cast(signal.element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(3), [draw((2, 19, 1)), draw((8,))]
        yield cls(2, onesided=False), [draw.special((1, 19, 2)), draw((2,))]
        yield cls(1), [draw((0, 3, 1)), draw((2,))]
