PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# The tests mostly wait for other processes, so they get more workers than two cores suggest.
WORKERS ?= 4
# No test cuts the power, so none needs to wait for a disk where there is 4 GB of room in memory.
IN_MEMORY := $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4e6 { print "TMPDIR=/dev/shm" }')
PYTEST := $(IN_MEMORY) $(BIN)/pytest -q -n $(WORKERS) --dist worksteal

.PHONY: run test lint programs test-real soak bench

run: .venv/runtime
	@exec $(BIN)/turnkeeper run $(ARGS)

test:
	@$(MAKE) --no-print-directory -j3 programs lint .venv/compiled
	$(PYTEST) -m "not slow"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs:
	@scripts/test-programs

test-real: .venv/compiled programs
	$(BIN)/pytest -q --timeout 900 tests/real
	$(PYTEST) -m slow

soak: .venv/compiled programs
	$(BIN)/python -m tests.chaos --faults 1000 --messages 100000
	$(BIN)/python -m tests.chaos --mixed --faults 80 --messages 9000 --rate 60 --retention 600

bench: .venv/compiled programs
	$(BIN)/python -m tests.bench $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[dev]'
	@touch $@ .venv/runtime

# Apart from the install, so that it runs beside the linters. Like pip, it skips what it cannot read.
.venv/compiled: .venv/dev
	@$(BIN)/python -m compileall -qq .venv/lib || true
	@touch $@
