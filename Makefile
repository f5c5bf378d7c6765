PYTHON ?= python3
KAFKA_PORT ?= 9092
BIN := .venv/bin
FOLDERS := analysis backup formats ingest language monitoring notifications regression retention review service simulation store streams
BENCHMARKS := client review scrape regress ingest scale long_texts soak erasure kafka otlp compare formats interfaces large_traces pages sessions trends
TREE := build/tree/canaryloop

.PHONY: setup demo kafka test test-slow test-kafka test-rest lint tree lock recordings dashboards docs bench calibrate

setup: .venv/.installed

.venv/.installed: pyproject.toml client/pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt \
		--editable . --editable client
	touch $@

demo: setup
	$(BIN)/canaryloop demo

kafka: setup
	$(BIN)/python -m tests.kafka.broker $(KAFKA_PORT)

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'slow and not kafka'

test-kafka: setup
	$(BIN)/pytest -m kafka

# All that `make test` leaves out. The Kafka tests wait a lot, so they share the cores with the slow ones.
test-rest: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'slow or kafka'

lint: setup tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=build/tree $(BIN)/lint-imports --no-cache

# mypy, import-linter and editors need the package as a real tree, which the source folders are not.
tree:
	rm -rf $(TREE)
	mkdir -p $(TREE)
	ln -s $(addprefix ../../../,$(filter-out %/__pycache__,$(wildcard core/*)) $(FOLDERS)) $(TREE)

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.txt pyproject.toml

recordings: setup
	$(BIN)/python -m tests.frameworks.record $(FRAMEWORKS)

dashboards: setup
	$(BIN)/python -m deploy.grafana

docs: setup
	$(BIN)/python -m docs.generate

# A benchmark that misses its target does not keep the others from running.
bench: setup
	missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || missed=1; done; exit $$missed

calibrate: setup
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.causes
