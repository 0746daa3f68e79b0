"""Small designs around the code of one or two cores."""

BUFFER = "memref<64xi32>"


def design(first, second=None, *, parts="", type=BUFFER, count=64, device="npu1", tile=(0, 2)):
    """The core of %one gets `%a` from arg0, and the last core writes `%b`, which goes to arg1.

    `second` is the code of %two, which is at `tile`. `parts` are further ops of the device.
    """
    take = f"%a = aie.objectfifo.acquire @in(Consume, 1) : {type}"
    make = f"%b = aie.objectfifo.acquire @out(Produce, 1) : {type}"
    free, send = "aie.objectfifo.release @in(Consume, 1)", "aie.objectfifo.release @out(Produce, 1)"
    bodies = {"one": [take, make, first, free, send]}
    if second is not None:
        bodies = {"one": [take, first, free], "two": [make, second, send]}
    cores = "\n".join(
        f"aie.core(%{name}) {{\n" + "\n".join(body) + "\naie.end\n}"
        for name, body in bodies.items()
    )
    whole = f"[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]"
    return f"""aie.device({device}) {{
  %shim = aie.tile(0, 0)
  %one = aie.tile(0, 3)
  %two = aie.tile{tile}
  aie.objectfifo @in(%shim, {{%one}}, 1 : i32) : !aie.objectfifo<{type}>
  aie.objectfifo @out(%{list(bodies)[-1]}, {{%shim}}, 1 : i32) : !aie.objectfifo<{type}>
  {parts}
  {cores}
  aie.runtime_sequence(%x: {type}, %y: {type}) {{
    aiex.npu.dma_memcpy_nd(%x{whole}) {{id = 0, metadata = @in}} : {type}
    aiex.npu.dma_memcpy_nd(%y{whole}) {{id = 1, metadata = @out}} : {type}
    aiex.npu.dma_wait {{symbol = @out}}
  }}
}}"""


def loop(body, stop=64, step=1):
    """Over `%i`."""
    return f"""%from = arith.constant 0 : index
  %to = arith.constant {stop} : index
  %by = arith.constant {step} : index
  scf.for %i = %from to %to step %by {{
    {body}
  }}"""


def line_of(text, words):
    """The start of the location of the one line that has these words."""
    (number,) = (n for n, line in enumerate(text.splitlines(), 1) if words in line)
    return f":{number}:"
