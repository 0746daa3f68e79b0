"""Drafts with named dimensions, which motifs need know nothing about.

In the first call each dimension has a prime size, and whatever has that extent has the dimension.
"""

import numpy as np

from .drafts import Draft

_FIRST_SIZES = {"batch": [7], "sequence": [11, 13, 19, 37]}
_LATER_SIZES = {"batch": [1, 1, 2, 3], "sequence": [1, 2, 5, 8, 16, 32, 50]}


class NamedDraft(Draft):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        names = self.choice([["sequence"], ["batch"], ["batch", "sequence"], ["batch", "sequence"]])
        sizes = [_FIRST_SIZES] + [_LATER_SIZES] * self.choice([1, 1, 2])
        self.dims = [{name: self.choice(each[name]) for name in names} for each in sizes]
        self._names = {size: name for name, size in self.dims[0].items()}
        self._source = None  # The first input, which has every dimension.

    def start(self, shape):
        shape = [8 if n in self._names else n for n in shape]
        extra = self.extent()
        if len(shape) == len(self._names):
            shape.append(extra)
        for size, name in self._names.items():
            shape[0 if name == "batch" else -2] = size
        self._source = super().start(shape)
        return self._source

    def _resized(self, array, dims):
        for axis, n in enumerate(array.shape):
            if n in self._names:
                array = array.take(range(dims[self._names[n]]), axis, mode="wrap")
        return array

    def input(self, array):
        return self.named([self._resized(np.asarray(array), dims) for dims in self.dims])

    def _measured(self, number):
        """As a vector of one element. A multiple of a dimension is computed from a shape."""
        for size in self._names:
            if 0 < number < 2**31 and number % size == 0:
                own = self.Gather(self.Shape(self._source), self._source.shape.index(size))
                own = self.Unsqueeze(own, [0])
                return own if number == size else self.Mul(own, self._measured(number // size))
        return super().constant([number])

    def constant(self, array):
        """As exporters write them: a shape is computed, and a table is cut to length."""
        if isinstance(array, list) and any(
            n % size == 0 < n for n in array for size in self._names
        ):
            return self.Concat(*map(self._measured, array), axis=0)
        if not (axes := [axis for axis, n in enumerate(np.shape(array)) if n in self._names]):
            return super().constant(array)
        largest = {name: max(dims[name] for dims in self.dims) for name in self.dims[0]}
        table = super().constant(self._resized(array, largest))
        return self.Slice(table, [0] * len(axes), [array.shape[axis] for axis in axes], axes)
