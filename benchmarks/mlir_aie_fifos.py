"""Lowers the designs of mlir-aie's own tests of FIFOs, and compares with their CHECK lines.

    python benchmarks/mlir_aie_fifos.py CHECKOUT

The designs are test/objectFifo-stateful-transform/**/*.mlir. Those for the xcve2302, whose tiles
are an NPU's, are lowered for npu2. What a test's CHECK lines spell out must be the same here: the
buffers with their tiles and types, the locks' values, the flows, and each channel's BDs.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from measuring import print_table

from tegula.dialects.aie import BufferOp, DeviceOp, FlowOp, LockOp, MemOp, MemTileDmaOp
from tegula.driver.npu.fifo_diagnosis import fifo_warnings
from tegula.driver.text import read_text
from tegula.passes.aie import chains_of
from tegula.passes.aie.lower_fifos import LowerObjectFifos
from tegula.support.corrections.verifier import verify
from tegula.support.errors import TegulaError
from tegula.support.ir.rewriting import ops_in

OPEN = r"\{\{.*?\}\}"  # What a CHECK line leaves open.
TILE = r"tile_(\d+)_(\d+)"


def their_names(name, consumers):
    """Of our `f.cons1.buf0`. In shared memory they do not say whose the pool is."""
    fifo, side, role, number = re.fullmatch(r"(.*)\.(\w+)\.(\D+)(\d*)", name).groups()
    what = {"buf": "buff", "free": "prod_lock", "full": "cons_lock"}[role]
    if side != "prod" and fifo in consumers:
        fifo += f"_{side[4:]}_cons" if consumers[fifo] > 1 else "_cons"
    return f"{fifo}_{what}_{number or 0}"


def ours(device):
    """As facts that can be counted: a kind, a key, and fields."""
    flows = [op for op in ops_in(device, FlowOp) if "tegula.fifo_name" in op.attributes]
    consumers = Counter(op.attributes["tegula.fifo_name"].data for op in flows)
    facts = {}
    for op in ops_in(device, BufferOp) + ops_in(device, LockOp):
        if op.sym_name and "." in op.sym_name.data:
            value = str(op.result.type if isinstance(op, BufferOp) else op.initial)
            facts[their_names(op.sym_name.data, consumers)] = {"tile": op.position, "value": value}
    for flow in ops_in(device, FlowOp):
        source, dest = flow.channels
        facts["flow", *dest.tile, dest.number] = {"source": (*source.tile, source.number)}
    for program in ops_in(device, MemOp) + ops_in(device, MemTileDmaOp):
        for chain in chains_of(program):
            tile, direction, number = chain.channel[:3]
            for position, link in enumerate(chain.links):
                facts["BD", *tile, str(direction), number, position] = {
                    "offset": link.bd.offset.value.data,
                    "len": link.bd.len.value.data,
                    "sizes": [dim.size for dim in link.bd.dims],
                    "strides": [dim.stride for dim in link.bd.dims],
                    "locks": [x.amount for x in (link.acquire, link.release) if x],
                    "loops": len(chain.links) == 1 and chain.loops_to == 0,
                }
    return facts


def bd_fields(line):
    listed = re.search(r">, (\d+), (\d+)", line)
    fields = dict(zip(("offset", "len"), map(int, listed.groups()), strict=True)) if listed else {}
    fields |= {name: int(x) for name, x in re.findall(r"\b(offset|len) = (\d+)", line)}
    for name in ("size", "stride"):
        if named := re.search(rf"{name}s = \[([\d, ]+)\]", line):
            fields[f"{name}s"] = list(map(int, named[1].split(",")))
        elif listed:
            fields[f"{name}s"] = list(map(int, re.findall(rf"\b{name} = (\d+)", line)))
    return fields


def theirs(text):
    lines = re.findall(r"// *CHECK(?:-NEXT|-DAG|-LABEL)? *:(.*)", text)
    facts, tiles, program, channel, position, amounts = {}, {}, None, None, 0, []

    def tile_of(operand):
        variable, named = re.search(r"\[\[(\w+)", operand), re.search(TILE, operand)
        return tiles.get(variable[1]) if variable else named and tuple(map(int, named.groups()))

    for line in (re.sub(OPEN, "?", line) for line in lines):
        if found := re.search(r"\[\[(\w+):.*aie.tile\((\d+), (\d+)", line):
            tiles[found[1]] = int(found[2]), int(found[3])
        elif found := re.search(r'aie.(buffer|lock)\((.*?)\).*"(\w+_(?:buff|lock)_\d+)"', line):
            value = re.search(r"memref<.*?>" if found[1] == "buffer" else r"(?<=init = )\d+", line)
            if not (tile := tile_of(found[2])) or tile[1]:  # A ShimTile's locks are never used.
                facts[found[3]] = {"tile": tile, "value": value and value[0]}
        elif found := re.search(r"aie.flow\((.*), \w+ : (\d), (.*), \w+ : (\d)", line):
            if (source := tile_of(found[1])) and (dest := tile_of(found[3])):
                facts["flow", *dest, int(found[4])] = {"source": (*source, int(found[2]))}
        elif found := re.search(r"aie.(mem|memtile_dma|core|shim_dma)\((.*?)\)", line):
            program, channel = tile_of(found[2]) if "mem" in found[1] else None, None
        elif program and (found := re.search(r"dma_start\((\w+), (\d)", line)):
            channel, position, amounts = (*program, found[1], int(found[2])), 0, []
        elif channel and (found := re.search(r"use_lock\(.*, (\d+)\)", line)):
            amounts.append(int(found[1]))
        elif channel and "aie.dma_bd(" in line:
            facts["BD", *channel, position] = bd_fields(line) | {"locks": amounts}
            position += 1
        elif "next_bd" in line:
            amounts = []
    return facts


def differences(expected, found):
    for key, fields in expected.items():
        own = found.get(key)
        if own is None and key[0] == "BD" and found.get((*key[:-1], 0), {}).get("loops"):
            own = found[*key[:-1], 0]  # One BD that loops stands for any number of its copies.
        if own is None:
            yield f"no {key}"
            continue
        for name, value in fields.items():
            if value not in (None, []) and own[name] != value:
                yield f"{key} has the {name} {own[name]}, not {value}"


def unlisted(expected, found):
    """Our buffers and locks that a test does not have. A few tests list only some of theirs."""
    lists_both = all(any(kind in key for key in expected) for kind in ("_buff_", "_lock_"))
    names = sorted(key for key in found.keys() - expected if isinstance(key, str))
    return [f"it does not list {', '.join(names)}"] if lists_both and names else []


def outcome(text, name, is_refused):
    """The kind of outcome, the number of facts that were compared, and what to say."""
    design = re.sub(r"aie.device\(xcve2302\)", "aie.device(npu2)", text)
    try:
        module = read_text(design, name, Path())
        devices = ops_in(module, DeviceOp)
        warnings = [message for device in devices for _, _, message in fifo_warnings(device)]
        for device in devices:
            LowerObjectFifos().convert(device)
        verify(module)
    except TegulaError as error:
        return "refused by both" if is_refused else "refused here", 0, error.message
    if is_refused:
        return "refused there", 0, "; ".join(warnings)
    expected = theirs(text) if len(devices) == 1 else {}
    wrong = list(differences(expected, found := ours(devices[0])))
    notes = [*wrong, *unlisted(expected, found), *warnings]
    return "differs" if wrong else "same", len(expected), "; ".join(notes[:3])


def main(checkout):
    root = Path(checkout, "test/objectFifo-stateful-transform")
    rows, kinds, compared = [], Counter(), 0
    for path in sorted(root.rglob("*.mlir")):
        whole = path.read_text()
        for text in re.split(r"(?m)^// -----$", whole):
            if "aie.device" not in text or re.search("xcvc1902|packet-sw", text + whole[:2000]):
                continue
            is_refused = bool(re.search(r"expected-error|CHECK.*error|RUN: not |XFAIL", text))
            kind, count, note = outcome(text, path.name, is_refused)
            kinds[kind] += 1
            compared += count
            if kind != "refused by both" and (note or kind != "same"):
                rows.append((str(path.relative_to(root)), kind, note))
    print_table(("test", "outcome", ""), sorted(rows, key=lambda row: row[1]))
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    print(f"{compared} buffers, locks, flows and BDs were compared")


if __name__ == "__main__":
    main(*sys.argv[1:])
