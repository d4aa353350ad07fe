PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint requirements.txt
# torch's build without CUDA. Leave this empty to always install the build with CUDA.
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu
# For the lab environment that the participants' package is tested in. Its torch is the floor.
OLD_PYTHON ?= python3.10
# One process more than CI has cores, as many tests wait for a server.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 25
# The slow files, besides those in tests/stack and tests/browser.
SLOW := backups boards compilers damage diagnostics editing every_url examples finals importing jobs \
	model_costs models random_use rescoring runs sandbox three_calls training views_of_a_board

.PHONY: run test quick lint benchmark check-gpu install develop

run: install
	$(BIN)/etide serve --demo

test: develop
	$(PYTEST)
	$(BIN)/python -m tests.on_services --numprocesses 3

quick: develop
	$(PYTEST) --ignore=tests/stack --ignore=tests/browser $(SLOW:%=--ignore-glob='*/test_%.py')

lint: develop
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --config-file= --cache-dir=.mypy_cache/participant --no-site-packages \
		--ignore-missing-imports --follow-imports=skip --python-version=3.10 --platform=win32 \
		scoring leaderboard/client leaderboard/report \
		$(filter-out %/parts.py %/supervisor.py,$(wildcard leaderboard/cli/*.py))
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

benchmark: develop
	$(BIN)/python -m benchmarks $(ONLY)

check-gpu: develop
	$(BIN)/python -m benchmarks.gpu

install: .venv/installed

develop: .venv/developed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	@if [ -n "$(TORCH_CPU_INDEX)" ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(PIP) --no-deps --retries 1 --index-url $(TORCH_CPU_INDEX) torch torchvision || \
		echo "torch's CPU build cannot be had, so the larger build is installed."; \
	fi
	$(PIP) --editable .
	touch $@

.venv/developed: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@

.venv-old:
	$(OLD_PYTHON) -m venv $@
	$@/bin/pip install --no-compile numpy==1.26.4 torch==2.1.0 || { rm -r $@; false; }
