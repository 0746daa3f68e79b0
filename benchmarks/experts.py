"""Seeded trials of a mixture of experts on simulated clusters, with and without the ordering rule.

    python benchmarks/experts.py [--trials N]

Each layer is compiled once for its number of devices. A trial draws the routing, the devices' kinds
and every link's figures, runs the lowered program in the event engine, and compares its bits with
those of the same layer on one CPU. Every fourth is run again with the rule removed.
"""

import argparse
import gc
import random
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np

import tegula
from tegula.backends.npu.simulator.deadlock import Deadlock
from tegula.dialects.program.clusters import set_cluster
from tegula.dialects.program.module import entry_point
from tegula.dialects.task.exchanges import TransferOp
from tegula.driver.linking import link
from tegula.driver.text import read_text
from tegula.support.devices.cluster import KINDS, SIZES, Cluster, Link, cluster_from
from tegula.support.ir.rewriting import ops_in
from tegula.support.tensors.elements import Element

ROUTINGS = "uniform", "skewed", "empty experts", "all to one", "all to one device"
WIDTH, HIDDEN = 8, 16


@dataclass(frozen=True)
class Layer:
    devices: int
    element: str
    tokens: int
    experts: int
    k: int
    capacity: int

    @staticmethod
    def drawn(devices, element):
        rng = random.Random(f"{devices} {element}")
        tokens, experts = rng.randint(2 * devices, 5 * devices), devices * rng.randint(2, 3)
        k = rng.randint(1, min(3, experts // 2))
        capacity = -(-tokens * k // experts) * rng.choice([1, 2, 3])
        return Layer(devices, element, tokens, experts, k, capacity)

    @property
    def shapes(self):
        widening = 1, self.experts, WIDTH, HIDDEN
        rows = [(1, self.tokens, WIDTH), (1, self.tokens, self.experts)]
        return [*rows, widening, widening, (1, self.experts, HIDDEN, WIDTH)]

    def module(self):
        types = [f"tensor<{'x'.join(map(str, shape))}x{self.element}>" for shape in self.shapes]
        arguments = ", ".join(f"%a{n}: {type}" for n, type in enumerate(types))
        text = f"""
        func.func @main({arguments}) -> {types[0]} {{
          %y = ccuo.moe_ffn %a0, %a1, %a2, %a3, %a4 {{k = {self.k}, capacity = {self.capacity}}}
              : ({", ".join(types)}) -> {types[0]}
          return %y : {types[0]}
        }}"""
        return read_text(text, "layer.mlir", Path())

    def inputs(self, routing, rng):
        x, logits, *weights = (rng.standard_normal(shape) for shape in self.shapes)
        expert, own = np.arange(self.experts), self.experts // self.devices
        logits += {
            "uniform": 0,
            "skewed": rng.normal(0, 2, self.experts),
            "empty experts": np.where(
                rng.permutation(expert) >= max(self.k, self.experts // 2), -20, 0
            ),
            "all to one": np.where(expert == rng.choice(expert), 20, 0),
            "all to one device": np.where(expert // own == rng.integers(self.devices), 20, 0),
        }[routing]
        return [each.astype(Element.named(self.element).dtype) for each in (x, logits, *weights)]


LAYERS = [Layer.drawn(devices, "f32" if devices % 4 == 3 else "bf16") for devices in SIZES]


def described(kinds, buffer_bytes=64):
    devices = [{"name": f"d{rank}", "kind": str(kind)} for rank, kind in enumerate(kinds)]
    figures = {"bytes_per_second": 1e9, "latency_seconds": 1e-6, "buffer_bytes": buffer_bytes}
    return {"devices": devices, "links": [figures]}


DEVICES = list(cluster_from(described(KINDS)).devices.values())


def drawn_cluster(count, rng):
    """From 10 MB/s to 100 GB/s, from 10 ns to 100 us, and buffers from 4 bytes to 4 KB."""
    devices = {f"d{rank}": DEVICES[kind] for rank, kind in enumerate(rng.integers(3, size=count))}
    pairs = list(permutations(["host", *devices], 2))
    rates, latencies = (10 ** rng.uniform(*span, len(pairs)) for span in ((7, 11), (-8, -4)))
    buffers = 2 ** (rng.uniform(2, 10) + rng.uniform(0, 2, len(pairs)))
    links = map(Link, rates.tolist(), latencies.tolist(), buffers.astype(int).tolist())
    return Cluster(devices, dict(zip(pairs, links, strict=True)))


def remove_the_rule(module, rng):
    """Each stream takes its peers in an order of its own. Nothing else changes."""
    groups = defaultdict(list)
    for op in ops_in(module, TransferOp):
        groups[op.stream, *op.operands].append(op)
    for ops in groups.values():
        ends = [(op.peer, op.entry) for op in ops]
        rng.shuffle(ends)
        for op, (peer, entry) in zip(ops, ends, strict=True):
            op.peer, op.entry = peer, entry


def linked(module):
    return link(module, entry_point(module), native=True)


def trials(layer, seeds):
    """Counts of what the trials held, and of how they ended with the rule and without it."""
    passes = tegula.pipeline("cpu").skip("tile-to-vector")  # Linking runs it, under the cache.
    tegula.apply(alone := layer.module(), passes)
    set_cluster(module := layer.module(), described(["cpu"] * layer.devices))
    tegula.apply(module, passes)
    remove_the_rule(unruly := module.clone(), random.Random(layer.devices))
    one_device, plans = linked(alone), [("ordered", linked(module)), ("unordered", linked(unruly))]
    counts = Counter()
    for number, seed in enumerate(seeds):
        rng = np.random.default_rng(seed)
        inputs, cluster = layer.inputs(rng.choice(ROUTINGS), rng), drawn_cluster(layer.devices, rng)
        chosen = np.argsort(-inputs[1][0].astype(np.float32), kind="stable")[:, : layer.k]
        loads = np.bincount(chosen.ravel(), minlength=layer.experts)
        counts["trials"] += 1
        counts["with an empty expert"] += bool(loads.min() == 0)
        counts["with all tokens to one expert"] += bool(loads.max() == layer.tokens)
        counts["with overflow"] += bool(loads.max() > layer.capacity)
        (expected,), _ = one_device.run(inputs)
        for name, plan in plans[: 1 if number % 4 else 2]:
            plan.routine.cluster, start = cluster, time.process_time()
            try:
                (actual,), _ = plan.run(inputs)
                outcome = "equal" if actual.tobytes() == expected.tobytes() else "different"
            except Deadlock as hang:
                outcome = "deadlock" if "closes the circle" in hang.notes[-1] else "other hang"
            counts[f"{name}: {outcome}"] += 1
            counts[f"ms of CPU in {name} runs"] += 1000 * (time.process_time() - start)
    return counts


def all_trials(layers, count):
    """Trial n has the seed n."""
    for number, layer in enumerate(layers):
        yield layer, trials(layer, range(number, count, len(layers)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=10_000)
    gc.set_threshold(200_000)  # As the commands do: the IR is large, and none of it is garbage.
    total = Counter()
    for layer, counts in all_trials(LAYERS, parser.parse_args().trials):
        outcomes = ", ".join(f"{name} {n}" for name, n in sorted(counts.items()) if ":" in name)
        print(f"{layer}: {outcomes}", file=sys.stderr)
        total += counts
    for name, count in sorted(total.items()):
        print(f"{name:32}{count:7.0f}")
    print(f"{time.process_time():.0f} s of CPU")
    return int(total["ordered: equal"] < total["trials"] or not total["unordered: deadlock"])


if __name__ == "__main__":
    sys.exit(main())
