BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt

.PHONY: demo test pytest test-slow lint speed

demo: .venv/installed
	$(BIN)/shieldbench run quickstart

test: .venv/installed
	$(MAKE) --jobs 2 lint pytest

pytest: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed .venv/servers
	$(INSTALL) --quiet --editable '.[cluster]' playwright
	PATH="$(CURDIR)/.venv/servers/bin:$$PATH" $(BIN)/pytest -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: .venv/installed
	$(INSTALL) --quiet --editable '.[peers]'
	$(BIN)/python tests/speed $(ONLY)

.venv/installed: pyproject.toml constraints.txt .python-version
	scripts/create-venv .venv
	scripts/install-torch $(BIN)/python constraints.txt
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/servers: | .venv/installed
	micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge postgresql=17 seaweedfs=4.18 docker-compose
