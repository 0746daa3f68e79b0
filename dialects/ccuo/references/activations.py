"""The activations of recurrent cells, with the defaults that ONNX gives their parameters."""

import math

import numpy as np

from ....support.tensors.elements import Array


def activated(text: str, x: Array, clip: float = math.inf) -> Array:
    """`text` is such as `tanh` or `hard_sigmoid(0.2, 0.5)`."""
    name, _, numbers = text.removesuffix(")").partition("(")
    given = [float(number) for number in numbers.split(",")] if numbers else []
    x = np.clip(x, -clip, clip)
    match name:
        case "sigmoid":
            return np.exp(-np.logaddexp(0, -x))
        case "tanh":
            return np.tanh(x)
        case "relu":
            return np.maximum(x, 0)
        case "affine":
            alpha, beta = given or (1, 0)
            return alpha * x + beta
        case "leaky_relu":
            (alpha,) = given or (0.01,)
            return np.where(x < 0, alpha * x, x)
        case "thresholded_relu":
            (alpha,) = given or (1,)
            return np.where(x <= alpha, 0, x)
        case "scaled_tanh":
            alpha, beta = given or (1, 1)
            return alpha * np.tanh(beta * x)
        case "hard_sigmoid":
            alpha, beta = given or (0.2, 0.5)
            return np.clip(alpha * x + beta, 0, 1)
        case "elu":
            (alpha,) = given or (1,)
            return np.where(x < 0, alpha * np.expm1(x), x)
        case "softsign":
            return np.where(np.isinf(x), np.sign(x), x / (1 + abs(x)))
        case "softplus":
            return np.logaddexp(0, x)
        case _:
            raise NotImplementedError(name)
