"""The inputs and outputs of a release's programs, as bytes, since .npz forgets the narrow types."""

import numpy as np

SEPARATOR = "// -----\n"


def save_runs(path, runs):
    """`runs` has a list of inputs and one of outputs for each name."""
    joined = {
        name: b"".join(np.asarray(x).tobytes() for x in (*inputs, *outputs))
        for name, (inputs, outputs) in runs.items()
    }
    np.savez_compressed(path, **{name: np.frombuffer(x, np.uint8) for name, x in joined.items()})


def arrays_of(data, model, dims):
    """The inputs and the outputs, by name, with the types that the model declares."""
    sides = [{}, {}]
    for side, ports in zip(sides, (model.inputs, model.outputs), strict=True):
        for port in ports:
            array = np.empty([dims.get(size, size) for size in port.shape], port.dtype)
            side[port.name] = data[: array.nbytes].view(array.dtype).reshape(array.shape)
            data = data[array.nbytes :]
    assert not data.size
    return sides
