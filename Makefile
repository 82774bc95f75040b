PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint results benchmark

demo: .venv/installed
	$(BIN)/bearingbench run demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

# mypy cannot follow the folder mapping of an editable install, so it reads a built wheel.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build && $(BIN)/pip install --quiet --no-deps --no-compile --target build/site .
	cd build/site && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p bearingbench

results: .venv/installed
	$(BIN)/python results/regenerate.py

benchmark: .venv/installed-dev
	$(BIN)/python speed/kernels.py
	$(BIN)/python speed/training.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
