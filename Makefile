PYTHON ?= python3
VENV ?= .venv

export PATH := $(abspath $(VENV))/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: install demo lint test test-slow test-docs verify bench

install: $(VENV)/installed

# pip would compile on one core. Some packages contain files that are not valid Python.
$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(VENV)/bin/python -m compileall -qq -j 0 $(VENV)/lib || true
	touch $@

# The demo runs in a separate project, so it does not modify the params and metrics here.
demo: install
	rm -rf build/demo
	$(VENV)/bin/dragoman init build/demo --recipe sample
	cd build/demo && dvc repro
	printf '%s\n' 'The white goat does not like my school.' 'We never forget them.' 'This elephant is proud.' \
		| $(VENV)/bin/dragoman translate build/demo/data/models/transformer

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/mypy

test: install
	$(VENV)/bin/pytest -n 2 --dist worksteal -m 'not slow'

test-slow: install
	$(VENV)/bin/pytest -n 2 --dist worksteal -m 'slow and not manual_page'

test-docs: install
	$(VENV)/bin/pytest -n 2 --dist worksteal -m manual_page

verify: install
	$(VENV)/bin/dragoman verify

bench: install
	for benchmark in peers.tune time_to_quality throughput pipeline translation interfaces preparation little_data low_resource mispairing pretrained; do \
		$(VENV)/bin/python -m benchmarks.$$benchmark || exit; \
	done
