"""How near `tegula.pack_buffers` comes to the largest live total, on MiniMalloc's problems.

    python benchmarks/packing.py FOLDER

FOLDER is `benchmarks/challenging` of github.com/google/minimalloc, or any other with files whose
columns are id, lower, upper and size.
"""

import argparse
import csv
import statistics
import time
from itertools import combinations
from pathlib import Path

import tegula
from tegula.passes.task.arena_packing import height_of, largest_live_total

CAPACITY = 1_048_576


def read(path):
    with path.open() as file:
        return [(int(x["lower"]), int(x["upper"]), int(x["size"])) for x in csv.DictReader(file)]


def checked_height(buffers, effort):
    offsets = tegula.pack_buffers(buffers, effort)
    for (a, at), (b, bt) in combinations(zip(buffers, offsets, strict=True), 2):
        assert a[1] <= b[0] or b[1] <= a[0] or at + a[2] <= bt or bt + b[2] <= at
    return height_of(buffers, offsets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    if not (paths := sorted(parser.parse_args().folder.glob("*.csv"))):
        parser.error("there are no .csv files in that folder")
    print(f"{'file':16}{'buffers':>8}{'live':>10}{'low':>8}{'high':>8}{'arena':>10}{'CPU s':>7}")
    excesses, fitting = [], 0
    for path in paths:
        buffers = read(path)
        least, low = largest_live_total(buffers), checked_height(buffers, "low")
        start = time.process_time()
        high = checked_height(buffers, "high")
        seconds = time.process_time() - start
        excesses.append((low / least - 1, high / least - 1))
        fitting += high <= CAPACITY
        over = "".join(f"{excess:8.1%}" for excess in excesses[-1])
        print(f"{path.name:16}{len(buffers):8}{least:10}{over}{high:10}{seconds:7.1f}", flush=True)
    low, high = map(statistics.mean, zip(*excesses, strict=True))
    print(f"mean excess: {low:.1%} at low effort and {high:.1%} at high")
    print(f"{fitting} of {len(paths)} fit in {CAPACITY:,} bytes")


if __name__ == "__main__":
    main()
