PYTHON ?= python3
BIN := .venv/bin

BENCHMARKS := atlas best bounds cases cluster counting errors exact_samples first_run guarantees images ladder learning limits networks queries replay sampling sequences signed speed

.PHONY: run test test-torch lint docs wheel check-wheel check-benchmarks atlas

run: .venv/run-ready
	$(BIN)/python examples/spin_glass.py

test: lint
	$(BIN)/clampz warm-up
	$(BIN)/pytest -q -n auto

test-torch: .venv/test-ready
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pytest -q tests/pytorch

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/test-ready
	$(BIN)/mkdocs build --strict --quiet

# The kernels stay in the package, where the tests then find them until the source changes.
wheel: .venv/test-ready
	rm -rf build dist src/clampz/kernels
	NUMBA_CPU_NAME=$$($(BIN)/python -c 'from clampz.core.kernel_cache import BASELINE; print(BASELINE)') \
		NUMBA_CPU_FEATURES= NUMBA_CACHE_DIR=build $(BIN)/clampz warm-up
	mv build/clampz src/clampz/kernels
	$(BIN)/python -m build --wheel

check-wheel: wheel
	.ci/check-wheel

check-benchmarks: .venv/test-ready
	set -e; for name in $(BENCHMARKS); do echo $$name; $(BIN)/python benchmarks/$$name.py --tiny > /dev/null; done

atlas: .venv/run-ready
	$(BIN)/python benchmarks/atlas.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@
