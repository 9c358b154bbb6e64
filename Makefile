PYTHON ?= python3
BIN = .venv/bin
WORKERS ?= 3

.PHONY: demo test lint benchmark install lock

demo: install
	$(BIN)/streamnb demo

test: .venv/dev-installed
	$(BIN)/pytest --numprocesses $(WORKERS) $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/dev-installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

install: .venv/installed

# After a change to the dependencies in pyproject.toml. Add ARGS=--upgrade to move the pins.
COMPILE = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
lock: install
	$(COMPILE) pyproject.toml --extra confluent --extra registry --generate-hashes -o requirements.lock
	$(COMPILE) pyproject.toml --group dev --group benchmarks -c requirements.lock -o requirements-dev.lock
	$(COMPILE) pyproject.toml --extra confluent --extra registry --extra embed -c requirements-dev.lock \
		--generate-hashes -o requirements-embed.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

.venv/dev-installed: .venv/installed requirements-dev.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements-dev.lock
	touch $@
