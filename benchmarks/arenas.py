"""A model's arenas, against the most bytes that are live at once.

    python benchmarks/arenas.py MODEL [--target T] [--dim NAME=N]...

The exit status is 1 if an arena is more than 2% larger.
"""

import argparse
import sys

import tegula
from tegula.dialects.program.module import entry_point
from tegula.passes.task.arena_packing import height_of, largest_live_total, pack_buffers
from tegula.passes.task.plan_memory import temporaries

MOST_EXCESS = 0.02


def arenas(module):
    """For each device: its buffers, the largest live total, and the greedy and planned arenas."""
    for (device, _), by_alloc in temporaries(entry_point(module)).items():
        buffers, offsets = list(by_alloc.values()), [x.offset.value.data for x in by_alloc]
        heights = (height_of(buffers, each) for each in (pack_buffers(buffers), offsets))
        yield device, len(buffers), largest_live_total(buffers), *heights


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    options = parser.parse_args()
    dims = {name: int(size) for name, size in (each.split("=") for each in options.dim)}
    module, passes = tegula.read(options.model, dims=dims), tegula.pipeline(options.target)
    passes = passes.skip("tile-to-vector")
    tegula.apply(module, passes.stop(before="update-in-place"))
    tegula.apply(apart := module.clone(), passes.start(after="update-in-place"))
    tegula.apply(module, passes.start(before="update-in-place"))
    without = {device: planned for device, *_, planned in arenas(apart)}
    status = 0
    for device, count, live, greedy, planned in arenas(module):
        excess, greedy_excess = (size / max(live, 1) - 1 for size in (planned, greedy))
        print(f"{device}: {planned:,} bytes for {count} buffers, {excess:.2%} over the live total")
        print(f"  {greedy_excess:.2%} at low effort; {without[device]:,} with nothing in place")
        status |= excess > MOST_EXCESS
    return status


if __name__ == "__main__":
    sys.exit(main())
