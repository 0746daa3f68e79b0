PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Two workers fill two cores, so the threads of BLAS and PyTorch would only spin.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2

.PHONY: bytecode demo test test-full lint format docs certify certify-gpu benchmark

demo: $(READY)
	@$(BIN)/python examples/transformer_block.py

test: bytecode
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(PYTEST) --dist loadfile -m "not full"

# The tests that download a model, install the package, take long, or need Dask or a program.
test-full: bytecode
	$(PYTEST) --dist worksteal -m full

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/basedpyright

format: $(READY)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(READY)
	$(BIN)/tegula ops --markdown > docs/operators.md
	$(BIN)/python docs/reference/generate.py

# After edits to what decides the compiled code. It also measures, so run it on an idle machine.
certify: bytecode
	$(BIN)/tegula certify --target cpu -o backends/cpu/cpu.json
	$(BIN)/tegula certify --target npu1 -o backends/npu/npu1.json
	$(BIN)/tegula certify --target npu2 -o backends/npu/npu2.json

# After edits to the GPU's own sources. DEVICE chooses among those of 'tegula devices'.
certify-gpu: bytecode
	$(BIN)/tegula certify --target gpu $(if $(DEVICE),--device "$(DEVICE)") -o backends/gpu/gpu.json

benchmark: $(READY)
	$(BIN)/python benchmarks/single_kernels.py
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/decoders.py
	$(BIN)/python benchmarks/npu_decoders.py
	$(BIN)/python benchmarks/generation.py
	$(BIN)/python benchmarks/models.py
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python benchmarks/operators.py
	$(BIN)/python benchmarks/jax_peer.py
	$(BIN)/python benchmarks/linalg.py
	$(BIN)/python benchmarks/opt_driver.py
	$(BIN)/python benchmarks/calibrate.py --shipped

# The tests start hundreds of processes, also where Python is told to write no bytecode itself.
bytecode: $(READY)
	@$(BIN)/python -m compileall -q -x '\.venv|build' .

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Tegula needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch $@
