"""Makes the ONNX files that `models.py` checks, once, and keeps them in Tegula's cache."""

import math
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from peer import peer_session

from tegula.support.storage.files import cache_directory

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
MOBILENET_V2 = "timm/mobilenetv2_100.ra_in1k"
_OPSET = 20
_LOGIT_SPREAD = 2  # A standard deviation at which a softmax is neither flat nor all in one class.


def cached(name: str, make: Callable[[Path], None], file: str = "model.onnx") -> Path:
    """The model's folder appears only when it is whole, with any external data."""
    folder = cache_directory() / "models" / name
    if not folder.exists():
        scratch = folder.with_name(f"{name}.part")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        make(scratch / file)
        scratch.rename(folder)
    return folder / file


def _mobilenet_v2():
    """timm's weights in the same architecture from transformers, which needs no torchvision."""
    import transformers
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download(MOBILENET_V2, "model.safetensors"))
    first, *blocks = sorted({name[: name.index("conv")] for name in weights if ".conv" in name})
    layers = [("conv_stem", "bn1"), (f"{first}conv_dw", f"{first}bn1")]
    layers.append((f"{first}conv_pw", f"{first}bn2"))
    parts = ("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3")
    layers += [(block + conv, block + norm) for block in blocks for conv, norm in parts]
    layers.append(("conv_head", "bn2"))

    config = transformers.MobileNetV2Config(tf_padding=False, layer_norm_eps=1e-5, num_labels=1000)
    model = transformers.MobileNetV2ForImageClassification(config)
    units = [unit for unit in model.modules() if hasattr(unit, "convolution")]
    modules = [x for unit in units for x in (unit.convolution, unit.normalization)]
    names = [name for layer in layers for name in layer]
    for module, name in zip([*modules, model.classifier], [*names, "classifier"], strict=True):
        module.load_state_dict({key: weights[f"{name}.{key}"] for key in module.state_dict()})
    return model


def export_classifier(repository: str, path: Path, *, any_size: bool = False) -> None:
    """From `image` to `logits`. Unless it is of `any_size`, that is one of 224 by 224 pixels."""
    import torch
    import transformers

    load = transformers.AutoModelForImageClassification.from_pretrained
    model = (_mobilenet_v2() if repository == MOBILENET_V2 else load(repository)).eval()
    names = {"input_names": ["image"], "output_names": ["logits"]}
    image = torch.zeros(2 if any_size else 1, 3, 224, 224)
    sizes = ({0: "batch", 2: "height", 3: "width"},) if any_size else None
    torch.onnx.export(
        model, (image,), path, dynamic_shapes=sizes, opset_version=_OPSET, verbose=False, **names
    )


def export_decoder(repository: str, path: Path) -> None:
    """From `input_ids` and each layer's `past.*` to `logits` and `present.*`.

    The lengths of both are named dimensions, so one graph serves for prefill and for decoding.
    """
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            load = transformers.AutoModelForCausalLM.from_pretrained
            self.model = load(repository, dtype=torch.float32)

        def forward(self, ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
            cache = transformers.DynamicCache()
            for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(key, value, layer)
            logits = self.model(ids, past_key_values=cache, use_cache=True).logits
            return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]

    step, ids = Step().eval(), torch.arange(5)[None]
    with torch.no_grad():
        past = [x.contiguous() for x in step(ids[:, :3], [])[1:]]
    caches = [f"{layer}.{kind}" for layer in range(len(past) // 2) for kind in ("key", "value")]
    torch.onnx.export(
        step,
        (ids, past),
        path,
        input_names=["input_ids", *(f"past.{name}" for name in caches)],
        output_names=["logits", *(f"present.{name}" for name in caches)],
        dynamic_shapes=({1: "tokens"}, [{2: "past"}] * len(past)),
        opset_version=_OPSET,
        verbose=False,
    )


def seed_light_model(name: str, path: Path) -> None:
    """One of the onnx package's CNNs, whose weights are all 0.02 there, with random weights.

    Its input is `image`. Its logits are an output too, since a softmax hides most of their errors.
    """
    model, rng = onnx.load(LIGHT_MODELS / f"light_{name}.onnx"), np.random.default_rng(0)
    model.ir_version = 4  # The first in which an initializer need not be an input.
    graph = model.graph
    shapes = _remove_weights(graph)
    users = {x: (node, position) for node in graph.node for position, x in enumerate(node.input)}
    summed = {x for node in graph.node if node.op_type == "Sum" for x in node.input}
    factors: dict[str, onnx.TensorProto] = {}  # The second operand of each node, by its output.
    for weight, shape in shapes.items():
        node, position = users[weight]
        while node.op_type in ("Reshape", "Unsqueeze"):
            node, position = users[node.output[0]]
        array = _random_weight(node.op_type, position, shape, rng)
        graph.initializer.append(numpy_helper.from_array(array, weight))
        if position == 1:
            factors[node.output[0]] = graph.initializer[-1]
    for output in summed & factors.keys():  # A residual sum adds its operands' variances.
        _scale(factors[output], 0.5)

    (image,) = graph.input
    users[image.name][0].input[0] = image.name = "image"
    if (last := graph.node[-1]).op_type == "Softmax":
        graph.output.append(graph.output[0])
        graph.output[-1].name = last.input[0]
    noise = {"image": rng.standard_normal((1, 3, 224, 224), np.float32)}
    spread = peer_session(model.SerializeToString()).run(None, noise)[-1].std()
    head = next(node.output[0] for node in reversed(graph.node) if node.output[0] in factors)
    _scale(factors[head], _LOGIT_SPREAD / spread)
    onnx.save(model, path)


def _remove_weights(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """Leave only the initializers that are shapes, and return the shapes of the weights."""
    given = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in given.items() if array.dtype == np.float32}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = tuple(given[node.input[0]])
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for tensor in [x for x in graph.initializer if x.name in shapes or x.name not in used]:
        graph.initializer.remove(tensor)
    for port in [port for port in graph.input if port.name in given]:
        graph.input.remove(port)
    return {name: shape for name, shape in shapes.items() if name in used}


def _scale(tensor: onnx.TensorProto, factor: float) -> None:
    tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(factor)).tobytes()


def _random_weight(
    user: str, position: int, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Scaled so that activations keep their size from layer to layer."""
    normal = rng.standard_normal(shape, np.float32)
    match user, position:
        case "Conv", 1:  # A ReLU halves the variance.
            return normal * math.sqrt(2 / math.prod(shape[1:]))
        case "Gemm", 1:
            return normal * math.sqrt(2 / shape[-1])
        case ("BatchNormalization", 1 | 4) | ("Mul", _):  # Scales and variances.
            return np.exp(0.2 * normal)
        case _:
            return 0.05 * normal
