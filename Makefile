PYTHON ?= python3
BIN = .venv/bin
UV = $(BIN)/uv
PIN = $(UV) pip compile --quiet --universal --python-version 3.14 --upgrade --no-header --no-annotate

.PHONY: install demo test slow-test system-test hosted-test lint bench replay openapi pins local-aws

install: .venv/.installed

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml requirements.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --constraint requirements.txt --editable '.[local]'
	touch $@

.venv/.dev: .venv/.installed
	$(UV) pip install --quiet --python $(BIN)/python --constraint requirements.txt --group dev
	touch $@

demo: install
	$(BIN)/judgestack demo $(if $(MODEL),--model $(MODEL))

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet

slow-test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quiet -m slow

# SAM and ministack pin their own boto3, so each has an environment of its own.
.tools/sam: | $(UV)
	$(UV) venv --quiet --clear $@
	$(UV) pip install --quiet --python $@/bin/python aws-sam-cli==1.170.0

.tools/ministack: | $(UV)
	$(UV) venv --quiet --clear $@
	$(UV) pip install --quiet --python $@/bin/python ministack==1.6.4 aws-sam-translator

.tools/runtime: | $(UV)
	$(UV) venv --quiet --clear $@ && $(UV) pip install --quiet --python $@/bin/python awslambdaric

system-test: .venv/.dev .tools/sam .tools/ministack .tools/runtime
	$(BIN)/pytest --quiet -m system

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

hosted-test: .venv/.dev
	$(BIN)/pytest --quiet -m hosted

bench: .venv/.dev
	$(BIN)/python -m benchmarks.versus
	$(BIN)/python -m benchmarks.bill
	$(BIN)/python -m benchmarks.screens
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.wide
	$(BIN)/python -m benchmarks.signals
	$(BIN)/python -m benchmarks.slices
	$(BIN)/python -m benchmarks.changes

replay: .venv/.dev
	$(BIN)/python -m benchmarks.replay

openapi: install
	$(BIN)/python -m judgestack_local.openapi > functions/crud/openapi.json

local-aws: .venv/.dev
	$(BIN)/python -m scripts.local_aws

# The layer takes its versions from the file that the tests are installed from.
pins: | $(UV)
	$(PIN) pyproject.toml --extra local --group dev --output-file requirements.txt
	$(PIN) layers/shared/requirements.in --constraint requirements.txt --output-file layers/shared/requirements.txt
