# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test check docs bench test-gpu bench-gpu

demo: .venv/talweg.installed
	$(BIN)/talweg run "x^2 + y^2" -m adamax:lr=0.02,beta1=0.8,beta2=0.99 --bounds=-1:1 --steps 60 --seed 0

test: .venv/test.installed
	OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

check: .venv/test.installed .venv/check.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/check.installed
	$(BIN)/mkdocs build --strict

bench: .venv/test.installed
	$(BIN)/python -m benchmarks

test-gpu: .venv/test.installed
	$(BIN)/python -m pytest -q --gpu tests/pytorch

bench-gpu: .venv/test.installed
	$(BIN)/python -m benchmarks.torch_step --gpu

.venv/talweg.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/%.installed: .venv/talweg.installed
	$(BIN)/python -m pip install -q -e ".[explore]" --group $*
	touch $@
