"""The kernels by which a loop gathers the rows of its turns."""

from ..dialects.tile.dsl import Buffer, points
from ..support.elements import I64, TensorSpec

HEIGHT = TensorSpec((), I64)


def clear(stack: Buffer, height: Buffer) -> None:
    height[()] = 0
    for index in points(stack.shape):
        stack[index] = 0


def push(row: Buffer, stack: Buffer, height: Buffer) -> None:
    top = height[()].index_into(stack.shape[0])
    for index in points(row.shape):
        stack[top, *index] = row[index]
    height.update((), "add", 1)
