# Every target does its own set-up. `run`, `test` and `lint` need only Python 3.11+ and make.

PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
READY := .venv/.ready

ACCEPTANCE := tests/acceptance
# Folders or files under $(ACCEPTANCE)/cases; by default every folder.
CASES ?= $(patsubst $(ACCEPTANCE)/cases/%/,%,$(filter %/,$(sort $(wildcard $(ACCEPTANCE)/cases/*/))))
TOOLS ?= $(HOME)/.cache/pumice/tools
# For the cases: KUBERNETES=1.29.4 plays them on that version, and ADMISSION=default with every default admission plugin.
ifdef KUBERNETES
OTHER_KUBERNETES := $(TOOLS)-$(KUBERNETES)/bin/kube-apiserver
override KUBE_BIN := $(TOOLS)-$(KUBERNETES)/bin:$(TOOLS)/bin
endif
NODE_CACHE ?= $(HOME)/.cache/pumice/node
KUBE_BIN ?= $(TOOLS)/bin
export KUBE_BIN NODE_CACHE
PLAY := $(BIN)/python $(ACCEPTANCE)/rig/play --jobs 3 --retry $(if $(filter default,$(ADMISSION)),--default-admission)
export PUMICE := $(abspath $(BIN)/pumice)

.PHONY: run test lint format tools test-long test-real test-peers test-node soak cases cases-chart chart bench screenshots lock

run: $(READY) ## Serve the dashboard on a demo sandbox
	$(BIN)/pumice up --demo --data-dir .data --port $(PORT)

test: $(READY) ## The quick tests, which need nothing but Python
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not (long or real or peers or node)"

test-long: $(READY) ## The walks over every route, and the long seeded histories
	$(BIN)/pytest -q -n 2 --dist worksteal -m long

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

tools: ## Install the API server, etcd, Helm, Redis, PostgreSQL, Chromium and axe-core
	.ci/install-tools "$(TOOLS)"

test-real: $(READY) tools ## The tests on real servers and a real browser
	$(BIN)/pytest -q -n 2 --dist loadfile -m real

test-peers: $(READY) tools ## The tests beside Kueue and real operators; docs/develop/testing.md names the variables
	$(BIN)/pytest -q -rs -m peers tests/peers

test-node: $(READY) tools ## The image, the chart and jobs under a real kubelet, in a guest under QEMU; needs root on Debian
	tests/node/prepare "$(NODE_CACHE)"
	$(BIN)/pytest -v -rs -m node tests/node

soak: $(READY) tools ## The soak's long form; FAULTS and SEED change it
	PUMICE_SOAK_FAULTS=$(or $(FAULTS),200) PUMICE_SOAK_SEED=$(or $(SEED),1) $(BIN)/pytest -q -s tests/e2e/soak/test_soak.py

cases: $(READY) tools $(OTHER_KUBERNETES) ## Play the acceptance cases on a real API server
	$(PLAY) $(addprefix $(ACCEPTANCE)/cases/,$(CASES))

cases-chart: $(READY) tools $(OTHER_KUBERNETES) ## The same under the chart's service accounts; any right that they lack fails it
	@export DENIED=$$(mktemp) && trap 'rm -f "$$DENIED"' EXIT; \
	$(PLAY) --target charts/rig-target $(addprefix $(ACCEPTANCE)/cases/,$(CASES)); \
	played=$$?; \
	if [ -s "$$DENIED" ]; then echo "FAIL: the chart's accounts lack rights:"; sort -u "$$DENIED"; exit 1; fi; \
	echo "No right was denied."; exit $$played

chart: $(READY) ## Write the chart's CRDs and RBAC rules from the code
	$(BIN)/python charts/generate.py

bench: $(READY)
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.reclaim default 8-gpu
	$(BIN)/python -m benchmarks.backlog
	$(BIN)/python -m benchmarks.topology_map

screenshots: $(READY) ## Make the pictures in docs/images from the demo
	$(BIN)/python docs/screenshots.py

lock: $(READY) ## Pin requirements/*.in into requirements/*.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header requirements/dev.in -o requirements/dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		-c requirements/dev.txt requirements/base.in -o requirements/base.txt

$(TOOLS)-%/bin/kube-apiserver:
	micromamba create -q -y -p "$(TOOLS)-$*" -c conda-forge kubernetes-server=$* kubernetes-client=$* etcd

$(READY): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Pumice needs Python 3.11 or later; try make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/dev.txt
	$(BIN)/pip install -q --no-deps -e .
	$(BIN)/python -m compileall -q scheduler controlplane dashboard
	touch $@
