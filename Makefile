PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PEERS := benchmarks/peers/.venv
WORKERS ?= 2
# A file's tests stay on one worker, so that module fixtures start once.
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

.PHONY: demo test test-fast kernels pretrain soak lint kafka bench pins

demo: $(INSTALLED)
	$(BIN)/tickcast demo

test: kernels
	$(PYTEST)

test-fast: kernels
	$(PYTEST) -m 'not slow'

kernels: $(INSTALLED)
	$(BIN)/python -m tests.compile_kernels

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

pretrain: $(INSTALLED)
	$(BIN)/python -m tickcast.daemon.commands.pretrain $(DATA)

soak: $(INSTALLED)
	$(BIN)/python -m tests.faults.soak

kafka: $(INSTALLED)
	$(BIN)/python -m tests.broker

bench: $(INSTALLED) $(PEERS)/installed
	for name in update refits backtest streaming interfaces idle; do $(BIN)/python -m benchmarks.$$name $(DATA) || exit; done

# The peers' pins clash with tickcast's, so they have an environment of their own.
$(PEERS)/installed: benchmarks/peers/requirements.txt | $(INSTALLED)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(PEERS) --requirement $<
	touch $@

# Rewrites constraints.txt after a change of dependencies. Existing pins are kept.
pins: | $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version $$(cat .python-version) --all-extras --no-annotate --no-header \
		pyproject.toml --output-file constraints.txt

# Kustomize cannot wrap a plain rule file in a resource.
deploy/kubernetes/monitoring/rules.yaml: deploy/prometheus/rules.yaml
	printf '%s\n' '# Made by `make $@`.' 'apiVersion: monitoring.coreos.com/v1' 'kind: PrometheusRule' \
		'metadata:' '  name: tickcast' '  labels:' '    release: kube-prometheus-stack' 'spec:' >$@
	sed 's/^./  &/' $< >>$@

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --constraint constraints.txt uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable '.[dev]'
	touch $@
