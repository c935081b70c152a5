PYTHON ?= python3
BIN := .venv/bin

.PHONY: run serve test test-slow ui lint docs install

run: install
	$(BIN)/nextstop run

# The run trains only what is stale.
serve: install
	$(BIN)/nextstop run demo
	$(BIN)/nextstop serve demo

# Each core has a test process, so one with more threads would only wait for the others.
# Many tests start Python, so bytecode is cached even where the environment says not to.
test: install
	OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	  $(BIN)/pytest --numprocesses=auto --dist=worksteal

# Every model on a simulated GPU, a real UI, 50 kills of a server, and the soak test of 100 faults.
test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow --capture=no

ui: install
	$(BIN)/nextstop ui

lint: install
	scripts/lint

# The API reference is read from the source, laid out as it is imported, and formatted by ruff.
docs: install
	mkdir -p build/types/nextstop
	ln -sf $(addprefix ../../../,assets models pipelines server) build/types/nextstop
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

install: .venv/installed

# torch goes in first and by itself, so that pip takes whichever build it is set up to find.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster,dev]'
	touch $@
