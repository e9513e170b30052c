PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --quiet --numprocesses 4 --dist worksteal

.PHONY: demo test test-slow test-exhaustive compiled lint docs benchmark

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	touch $@

# The examples are faulty on purpose, so `check` and `verify` should exit with 1.
demo: .venv/installed
	$(BIN)/loadaudit check examples/shards.py; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify examples/shards.py:make_loader --step examples/shards.py:train_step; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify examples/ranks.py:make_loader; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify --batches 60 -- $(BIN)/python examples/leak.py; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify --resume -- $(BIN)/python examples/resume.py; test $$? -eq 1
	@echo
	$(BIN)/loadaudit tune --any-order examples/shards.py:make_loader --step examples/shards.py:train_step

test: compiled
	$(PYTEST) -m "not slow and not exhaustive"

test-slow: compiled
	$(PYTEST) -m "slow and not exhaustive"

test-exhaustive: compiled
	$(PYTEST) -m exhaustive

# As pip does. Each of the many processes would otherwise compile it again where Python writes no bytecode.
compiled: .venv/installed
	$(BIN)/python -m compileall -q auditor rules runtime

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/loadaudit check --no-cache

docs: .venv/installed
	$(BIN)/loadaudit rule --markdown > docs/rules.md

benchmark: compiled
	$(BIN)/python -m benchmarks.linter
	$(BIN)/python -m benchmarks.verifier
	$(BIN)/python -m benchmarks.speedups
	$(BIN)/python -m benchmarks.ledger
	$(BIN)/python -m benchmarks.splits
	$(BIN)/python -m benchmarks.isolation
	$(BIN)/python -m benchmarks.tuning
