# Each target sets up what it needs, in a virtual environment under this folder.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
# MLServer, a peer in the benchmarks, runs on nothing newer.
MLSERVER_PYTHON ?= python3.12

BIN = .venv/bin
C_FILES = $(wildcard native/*.[ch] native/*/*.[ch])
PACKAGE = pyproject.toml setup.py constraints.txt native/build.py native/flags.txt $(C_FILES)
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test test-slow lint test-shared test-native test-portability test-deployment test-install dist fuzz faults bench docs pins

run: .venv/built
	@exec $(BIN)/python examples/quickstart.py

# The tests start hundreds of processes, which are slow to start where Python saves no bytecode.
test: MARKERS = not shared and not slow
test-slow: MARKERS = not shared and slow
test test-slow: .venv/test
	$(BIN)/python -m compileall -q service
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile -m "$(MARKERS)"

# On PostgreSQL, S3 and Dask. One at a time, as some of these tests stop the servers.
test-shared: .venv/test
	tests/shared/services.sh $(BIN)/python -m pytest -q -m shared $(ARGS)

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(MAKE) -C native warnings

test-native:
	$(MAKE) -C native -j2 test VARIANT=sanitized
	$(MAKE) -C native -j2 test VARIANT=races

# The C tests as Clang builds them, and as NEON code under emulation.
test-portability:
	$(MAKE) -C native -j2 test VARIANT=clang CC=clang
	$(MAKE) -C native -j2 test VARIANT=arm CC=aarch64-linux-gnu-gcc RUNNER=qemu-aarch64

# Needs promtool and Compose. Where Compose is a program of its own, add COMPOSE=docker-compose.
test-deployment:
	monitoring/check.sh

# The wheel is built from the sdist, which so is known to be whole.
dist: .venv/lint
	rm -rf dist && $(BIN)/python -m build --quiet

# Each way to install, in a new environment outside this folder. git gives the last commit.
test-install: dist
	set -e; for source in dist/*.whl dist/*.tar.gz "git+file://$(CURDIR)"; do \
		environment=$$(mktemp -d); \
		$(BIN)/python -m venv $$environment; \
		$$environment/bin/python $(INSTALL) --no-compile "$$source"; \
		$$environment/bin/python -I tests/installed.py; \
		rm -rf $$environment; \
	done

# Mutated model files, through a copy of the package whose extension has ASan and UBSan.
# For example: make fuzz SECONDS=600 SEED=7
SECONDS = 30
SEED = 0
fuzz: .venv/test
	$(MAKE) -C native -j2 extension VARIANT=sanitized PYTHON=$(abspath $(BIN)/python)
	rm -rf build/fuzz && mkdir build/fuzz && cp -R service/manyleaf build/fuzz
	cp build/native/sanitized/_native.abi3.so build/fuzz/manyleaf/core
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0:max_allocation_size_mb=256:hard_rss_limit_mb=2048 \
		PYTHONMALLOC=malloc PYTHONPATH=build/fuzz \
		$(BIN)/python -W error -m tests.model.fuzz $(SEED) $(SECONDS) build/fuzz/case.manyleaf

# The long form of tests/faults, with its figures. For example: make faults SEED=7 ARGS="-k kills"
faults: .venv/test
	FAULTS_FORM=long FAULTS_SEED=$(SEED) $(BIN)/python -m pytest -q -s tests/faults $(ARGS)

# For example: make bench DATA=~/sets ARGS="training --seed 1"
bench: .venv-bench/built .venv-mlserver/built
	.venv-bench/bin/python -m benchmarks $(ARGS) $(if $(DATA),--data $(DATA)) \
		--mlserver .venv-mlserver/bin/mlserver

# Rewrites the tables of docs/parameters.md.
docs: .venv/built
	$(BIN)/python docs/write_parameters.py

# Pins each library's latest release in constraints.txt. It needs uv.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

# The file is named by the version, so an environment of another Python is made again.
%/bin/python$(PYTHON_VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { echo "manyleaf needs \
	Python $(PYTHON_VERSION): get it with 'uv python install $(PYTHON_VERSION)', or set PYTHON to its path"; exit 1; }
	$(PYTHON) -m venv --clear $*
.PRECIOUS: %/bin/python$(PYTHON_VERSION)

.venv/built: $(PACKAGE) .python-version | $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

# An extra's own requirements, so that the C library is not compiled again for each.
.venv/test .venv/lint: .venv/%: pyproject.toml constraints.txt .python-version | .venv/built
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb")); \
		print(*project["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/python $(INSTALL) --requirement $@.txt
	@touch $@

.venv-bench/built: $(PACKAGE) .python-version | .venv-bench/bin/python$(PYTHON_VERSION)
	.venv-bench/bin/python $(INSTALL) --editable '.[bench]'
	@touch $@

# MLServer needs an older FastAPI than manyleaf, so it has an environment of its own.
.venv-mlserver/built:
	$(MLSERVER_PYTHON) -m venv --clear .venv-mlserver
	.venv-mlserver/bin/python -m pip install --quiet --disable-pip-version-check \
		mlserver mlserver-xgboost httptools $$(grep -o '^xgboost==[0-9.]*' constraints.txt)
	@touch $@
