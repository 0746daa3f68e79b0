"""Small designs for the simulator, each of which can be given any bottleneck."""

from dataclasses import dataclass, field

import tegula

WORDS, OBJECTS = 2048, 24
OBJECT = f"memref<{WORDS}xi32>"


@dataclass(frozen=True)
class Broadcast:
    """@a goes from DRAM to a core in each column, which takes `cycles` to make @c0, @c1, ...

    The sequence sends the objects in `rounds`, and awaits each round's results before the next.
    A stream takes `2048 * 4 / stream_bytes_per_cycle` cycles for an object.
    """

    cycles: tuple[float, ...] = (100,)
    depths: dict[str, int] = field(default_factory=dict)
    rounds: int = 1
    timing: dict[str, float] = field(default_factory=dict)
    name: str = "a"
    taken: int = 1 << 30

    def _fifo(self, name, producer, consumers):
        depths = ", ".join([str(self.depths.get(name, 2))] * (len(consumers) + 1))
        return f"aie.objectfifo @{name}({producer}, {{{', '.join(consumers)}}}, [{depths}]) : !aie.objectfifo<{OBJECT}>"

    def _core(self, n):
        return f"""func.func private @work{n}({OBJECT}, {OBJECT})
          aie.core(%core{n}) {{
            affine.for %i = 0 to {self.taken} {{
              %x = aie.objectfifo.acquire @{self.name}(Consume, 1) : {OBJECT}
              %y = aie.objectfifo.acquire @c{n}(Produce, 1) : {OBJECT}
              func.call @work{n}(%x, %y) : ({OBJECT}, {OBJECT}) -> ()
              aie.objectfifo.release @{self.name}(Consume, 1)
              aie.objectfifo.release @c{n}(Produce, 1)
            }}
            aie.end
          }}"""

    def __str__(self):
        columns, length = range(len(self.cycles)), WORDS * OBJECTS // self.rounds
        whole = f"memref<{WORDS * OBJECTS}xi32>"
        lines = [f"%shim{n} = aie.tile({n}, 0)\n%core{n} = aie.tile({n}, 2)" for n in columns]
        lines.append(self._fifo(self.name, "%shim0", [f"%core{n}" for n in columns]))
        lines += (self._fifo(f"c{n}", f"%core{n}", [f"%shim{n}"]) for n in columns)
        lines += map(self._core, columns)
        lines.append(f"aie.runtime_sequence(%a: {whole}, {', '.join(f'%c{n}: {whole}' for n in columns)}) {{")  # fmt: skip
        for start in range(0, WORDS * OBJECTS, length):
            part = f"[0, 0, 0, {start}][1, 1, 1, {length}][0, 0, 0, 1]"
            lines += (f"aiex.npu.dma_memcpy_nd(%c{n}{part}) {{id = 1, metadata = @c{n}}} : {whole}" for n in columns)  # fmt: skip
            lines.append(f"aiex.npu.dma_memcpy_nd(%a{part}) {{id = 0, metadata = @{self.name}}} : {whole}")  # fmt: skip
            lines += (f"aiex.npu.dma_wait {{symbol = @c{n}}}" for n in columns)
        return "\n".join(["aie.device(npu2) {", *lines, "}\n}\n"])

    def files(self, folder):
        """The design, its kernels and its device."""
        kernel = "def work{0}(x, y):\n    y[:] = x\nwork{0}.cycles = {1}\n"
        timing = {"dispatch_seconds": 10e-6, "stream_bytes_per_cycle": 8} | self.timing
        texts = {
            "design.mlir": str(self),
            f"kernels_{abs(hash(self.cycles))}.py": "".join(kernel.format(*x) for x in enumerate(self.cycles)),
            "device.toml": "".join(f"timing.{key} = {value}\n" for key, value in timing.items()),
        }  # fmt: skip
        for name, text in texts.items():
            (folder / name).write_text(text)
        return [folder / name for name in texts]

    def options(self, folder):
        design, kernels, device = self.files(folder)
        return design, "--kernels", kernels, "--device", device

    def run(self, folder, **options):
        design, kernels, device = self.files(folder)
        return tegula.simulate(design, kernels=kernels, device=device, timing_only=True, **options)
