PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel wheel-check api-docs results pretrained benchmark

demo: .venv/installed
	$(BIN)/bearingbench run demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

# mypy cannot follow the folder mapping of an editable install, so it reads the installed wheel.
lint: wheel
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/site && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p bearingbench

wheel: .venv/installed-dev
	rm -rf build *.egg-info
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/site build/wheel/*.whl

# Use the wheel, not the sources, from an empty folder.
wheel-check: export PYTHONPATH := $(CURDIR)/build/site
wheel-check: wheel
	mkdir "build/new user"
	cd "build/new user" && ../../$(BIN)/python -c "import bearingbench.published as p; assert 'site' in p.__file__"
	cd "build/new user" && ../../$(BIN)/bearingbench ablate cui2026-wavelet --protocol demo --budget smoke --no-track
	cd "build/new user" && ../../$(BIN)/bearingbench table --with-published --format latex --out paper
	cd "build/new user" && ../../$(BIN)/bearingbench claims --with-published | grep -q "not comparable"
	cd "build/new user" && ../../$(BIN)/bearingbench report
	cd "build/new user" && ../../$(BIN)/bearingbench diagnose ../../tests/released/format-1/inner-1-1750.npy --sample-rate 12000 \
		--rpm 1750 --bearing-type 6205 --plot pump.png --json | grep -q '"label": "inner"'

results: .venv/installed
	$(BIN)/python results/regenerate.py

# Needs the recordings of the protocol `machines`.
pretrained: .venv/installed
	$(BIN)/python results/pretrain.py

api-docs: .venv/installed
	$(BIN)/python docs/make_api.py

benchmark: .venv/installed-dev
	$(BIN)/python speed/survey.py
	$(BIN)/python speed/training.py
	$(BIN)/python speed/kernels.py

# Checked before .venv exists, which a retry with another Python would otherwise keep.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 14) or sys.exit("The pinned packages need Python 3.11 to 3.14, and $(PYTHON) is %d.%d. Name another, as in: make demo PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
