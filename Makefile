ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(CURDIR)/.venv/Scripts
else
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
endif

.PHONY: demo test kills lint bench

demo: .venv/.base
	$(BIN)/lit-pretrain compare

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

kills: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -s tests/processes/test_kills.py -k sigkill --kills 50

# mypy can't follow the package-dir mapping, so it reads the package as a wheel lays it out.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install -q --no-deps --target build/unpacked .
	cd build/unpacked && $(BIN)/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p lit_pretrain

bench: .venv/.bench
	$(BIN)/python benchmarks/rbm_epoch.py
	$(BIN)/python benchmarks/convolution_step.py
	$(BIN)/python benchmarks/two_processes.py
	$(BIN)/python benchmarks/study_slice.py

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install -q -e ".[$*]"
	$(BIN)/pip install -q --no-deps sweeps  # It pins an old NumPy, and runs without it.
	touch $@
