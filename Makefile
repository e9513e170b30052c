PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

.venv/installed: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	touch $@

# The examples are faulty on purpose, so exit code 1 is what each command should give.
demo: .venv/installed
	$(BIN)/loadaudit check examples/shards.py; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify examples/shards.py:make_loader --step examples/shards.py:train_step; test $$? -eq 1
	@echo
	$(BIN)/loadaudit verify examples/ranks.py:make_loader; test $$? -eq 1

test: .venv/installed
	$(BIN)/pytest --quiet --numprocesses 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/loadaudit check --no-cache

docs: .venv/installed
	$(BIN)/loadaudit rule --markdown > docs/rules.md

benchmark: .venv/installed
	$(BIN)/python -m compileall -q auditor rules runtime  # As pip does for the peers.
	$(BIN)/python -m benchmarks.linter
	$(BIN)/python -m benchmarks.verifier
	$(BIN)/python -m benchmarks.isolation
	$(BIN)/python -m benchmarks.tuning
