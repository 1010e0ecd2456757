PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
# Without bytecode, every process would compile its dependencies where PYTHONDONTWRITEBYTECODE is set.
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraints constraints.txt --editable .

.PHONY: demo test lint benchmark constraints

demo: .venv/server-installed
	$(BIN)/toolgauge demo

test: .venv/dev-installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev-installed
	$(BIN)/python -m benchmarks

# Pins the latest versions that pyproject.toml allows, for every supported Python.
constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

# uv finds or downloads the Python in .python-version. Unlike pip, it also installs libraries that work on
# that version but declare an upper bound below it.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	@touch $@

.venv/server-installed: pyproject.toml constraints.txt .venv/created
	@echo "Installing toolgauge[server] into .venv"
	$(INSTALL) --requirements pyproject.toml --extra server
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/created
	@echo "Installing toolgauge with all extras and the development tools into .venv"
	$(INSTALL) --requirements pyproject.toml --all-extras --group dev
	@touch $@
