# Each target makes the environment, and installs what is missing, before it runs.
PYTHON ?= python3
VENV := .venv
REPORTS := pages analog_cells cochlea frontends vowel_regions
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test test-browser lint generated reports

demo: $(VENV)/installed
	@scripts/install-tools.sh ngspice || echo "Going on without transistors."
	$(VENV)/bin/hwsim demo

test: $(VENV)/installed-test
	@scripts/install-tools.sh ngspice iverilog verilator c++
	$(VENV)/bin/pytest -n auto

# The review page in a real browser. It stands apart because not every package source has Chromium.
test-browser: $(VENV)/installed-test
	@scripts/install-tools.sh chromium
	$(VENV)/bin/pytest -m browser

lint: $(VENV)/installed-test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# rtl/, spice/, docs/api.md and the demo's picture, from built-in models.
generated: $(VENV)/installed
	@scripts/install-tools.sh ngspice
	$(VENV)/bin/python -m scripts.regenerate --images

# reports/. This needs the outside data, and takes about an hour.
reports: $(VENV)/installed-test
	@scripts/install-tools.sh ngspice chromium
	mkdir -p build/spotter && $(VENV)/bin/python benchmarks/spotter.py build/spotter train tune stream
	for name in $(REPORTS); do $(VENV)/bin/python benchmarks/$$name.py || exit 1; done
	cd reports/gallery && for net in ../../examples/gallery/*.py; do ../../$(VENV)/bin/python $$net || exit 1; done

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hwsim needs Python 3.11 or later; try make PYTHON=python3.11")'
	@echo "Creating the Python environment in $(VENV)."
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/bin/python
	@echo "Installing hwsim and its libraries into $(VENV)."
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt -e .
	@touch $@

$(VENV)/installed-test: pyproject.toml constraints.txt | $(VENV)/bin/python
	@echo "Installing hwsim, its libraries and its test tools into $(VENV)."
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt -e '.[test]'
	@touch $@ $(VENV)/installed
