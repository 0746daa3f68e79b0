"""Random `task` programs over three devices, and random ways to interleave their streams."""

import re
from itertools import count

from tegula.backends.runtime.host import Branch, Loop
from tegula.backends.runtime.streams import RECORD, WAIT

ROW, PAIR, FLAG, COUNTER = "memref<4xi32>", "memref<8xi32>", "memref<i1>", "memref<i32>"


def _kernel(name, a, b, store):
    return f"""func.func private @{name}(%a: {ROW}, %b: {ROW}, %c: {ROW}) {{
      tile.for %i to 4 {{
        %x = tile.load %a[{a}] : {ROW}
        %y = tile.load %b[{b}] : {ROW}
        %three = arith.constant 3 : i32
        %scaled = arith.muli %x, %three : i32
        %z = arith.subi %scaled, %y : i32
        tile.store {store} %z, %c[%i] : {ROW}
      }}
      return
    }}"""


KERNELS = f"""
{_kernel("mix", "%i", "%i", "")}
{_kernel("flip", "3 - %i", "%i", "")}
{_kernel("accumulate", "%i", "%i", "add")}
func.func private @test(%a: {ROW}, %flag: {FLAG}) {{
  %x = tile.load %a[0] : {ROW}
  %y = tile.load %a[1] : {ROW}
  %less = arith.cmpi slt, %x, %y : i32
  tile.store %less, %flag[] : {FLAG}
  return
}}
func.func private @count(%counter: {COUNTER}, %flag: {FLAG}) {{
  %n = tile.load %counter[] : {COUNTER}
  %one = arith.constant 1 : i32
  %next = arith.subi %n, %one : i32
  tile.store %next, %counter[] : {COUNTER}
  %more = arith.cmpi sge, %n, %one : i32
  tile.store %more, %flag[] : {FLAG}
  return
}}"""


def random_program(rng, tasks, devices=("host", "host", "a", "b")):
    """It takes two rows, of which it updates the second. `rng` is a `random.Random`."""
    lines, numbers = [], count()

    def define(text):
        lines.append(f"{(name := f'%v{next(numbers)}')} = {text}")
        return name

    def launch(kernel, rows, written):
        reads = ", ".join(rng.choices([x for x in rows if x != written][-5:], k=2))
        operands = f"reads({reads} : {ROW}, {ROW}) writes({written} : {ROW})"
        lines.append(
            f'task.launch @{kernel} {operands} {{tegula.device = "{rng.choice(devices)}"}}'
        )
        return written

    def body(rows, depth):
        lines.append("{")
        block(list(rows), rng.randint(1, 4), depth + 1)

    def block(rows, length, depth):
        nested = ["if", "while"] if depth < 2 else []
        kinds = ["new"] * 5 + ["pair", "again", "copy", "move", *nested]
        for kind in rng.choices(kinds, k=length):
            old = rng.choice(rows[2:])
            if kind == "new":
                rows.append(
                    launch(rng.choice(["mix", "flip"]), rows, define(f"task.alloc : {ROW}"))
                )
            elif kind == "pair":
                pair = define(f"task.alloc : {PAIR}")
                for offset in (0, 16):
                    half = define(f"task.view {pair} at {offset} : {PAIR} -> {ROW}")
                    rows.append(launch("mix", rows, half))
            elif kind == "again":
                launch(rng.choice(["mix", "accumulate"]), rows, old)
            elif kind in ("copy", "move"):
                to = old if kind == "copy" else define(f"task.alloc : {ROW}")
                source = rng.choice([x for x in rows if x != to][-3:])
                lines.append(f"task.copy {source} to {to} : {ROW} -> {ROW}")
                rows += [to] if kind == "move" else []
            elif kind == "if":
                flag = define(f"task.alloc : {FLAG}")
                lines.append(f"task.launch @test reads({old} : {ROW}) writes({flag} : {FLAG})")
                lines.append(f"task.if {flag}")
                body(rows, depth)
                lines.append("} else")
                body(rows, depth)
                lines.append("}")
            else:
                flag, counter = define(f"task.alloc : {FLAG}"), define(f"task.alloc : {COUNTER}")
                step = f"task.launch @count writes({counter}, {flag} : {COUNTER}, {FLAG})"
                lines.append(f"task.copy %iterations to {counter} : {COUNTER} -> {COUNTER}")
                lines.extend([step, f"task.while {flag}"])
                body(rows, depth)
                lines.extend([step, "}"])

    block(rows := ["%x", "%w", "%state"], tasks, 0)
    launch("mix", rows, total := define(f"task.alloc : {ROW}"))
    for _ in range(2):
        launch("accumulate", rng.sample(rows, 3), total)
    return f"""{KERNELS}
    func.func @main(%x: {ROW}, %state: {ROW}) -> ({ROW}, {ROW} {{tegula.updates = 1}}) {{
      %w = task.constant dense<[5, -7, 11, 2]> : tensor<4xi32> : {ROW}
      %iterations = task.constant dense<2> : tensor<i32> : {COUNTER}
      {chr(10).join(lines)}
      return {total}, %state : {ROW}, {ROW}
    }}"""


def interleaved(steps, frame, rng):
    """Runs them, and yields after each. Some streams are far slower than others."""
    happened = set()

    def work(stream):
        for step in (step for step in steps if step.launch.stream == stream):
            match step.executor:
                case Branch(then, otherwise):
                    taken = then if frame.arrays[step.slots[0]] else otherwise
                    yield from interleaved(taken.steps, frame, rng)
                case Loop(body):
                    while frame.arrays[step.slots[0]]:
                        yield from interleaved(body.steps, frame, rng)
                case executor:
                    while executor is WAIT and step.kernel not in happened:
                        yield False
                    happened.update([step.kernel] if executor is RECORD else [])
                    executor.run([step], frame)
                    yield True

    streams = dict.fromkeys(step.launch.stream for step in steps)
    speeds = {work(stream): rng.choice([1, 10, 100]) for stream in streams}
    held_up = set()
    while speeds:
        free = [stream for stream in speeds if stream not in held_up]
        assert free, "the streams wait for each other"
        (stream,) = rng.choices(free, [speeds[each] for each in free])
        if (progress := next(stream, None)) is None:
            del speeds[stream]
        held_up = set() if progress is not False else held_up | {stream}
        if progress:
            yield True


def program_with_a_gpu(rng, tasks):
    """Each kernel has a twin on the GPU. The row that it updates may be a state."""
    text = random_program(rng, tasks, ("host", "gpu", "gpu", "gpu")[rng.randint(0, 1) :])
    text = re.sub(r'launch @(\w+)(.*) {tegula.device = "gpu"}', r"launch @gpu_\1\2", text)
    text = re.sub(r"launch @(?=test|count)", lambda x: x[0] + rng.choice(["", "gpu_"]), text)
    text = text.replace("updates = 1", "updates = 1" + rng.choice(["", ", tegula.feeds = 1"]))
    twins = re.sub(r"@(\w+\(.*\)) {", r'@gpu_\1 attributes {tegula.device = "gpu"} {', KERNELS)
    return f'module attributes {{tegula.target = "gpu"}} {{ {twins} {text} }}'
