PYTHON ?= python3
BIN := .venv/bin
# The tests of one file stay in one worker, since they share its servers.
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile

.PHONY: run test test-fast test-image lint generate bench lock

run: .venv/installed
	@echo 'In another terminal: $(BIN)/resolver lookup 10.8.0.11 10.8.0.21 10.8.0.31 192.0.2.1:9100'
	@$(BIN)/resolver serve --demo --http-listen 127.0.0.1:9480

test: .venv/dev-installed
	$(PYTEST) $(ARGS)

test-fast: .venv/dev-installed
	$(PYTEST) --fast -rfE $(ARGS)

test-image: .venv/dev-installed
	$(BIN)/pytest tests/deploy/built_image.py $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/dev-installed
	$(BIN)/python protos/generate.py

bench: .venv/dev-installed
	$(BIN)/python -m bench $(ARGS)

lock:
	rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	sed -i.old '/^[^#]/d' requirements-dev.txt && rm requirements-dev.txt.old
	$(BIN)/pip freeze --exclude-editable >> requirements-dev.txt

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	touch $@
