# Everything is built into .venv, which needs only Python 3.10 or newer and a C++20 compiler.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
NATIVE := $(shell find impl/csrc -name '*.cpp' -o -name '*.h')
# For example: make report ARGS="-k ^ops/add/ --depth deep"
ARGS ?=

.PHONY: build report test lint format stubs clean

report: build
	$(BIN)/torchtwin check $(ARGS)

test: build
	$(BIN)/python -m pytest -n auto $(ARGS)

build: .venv/built

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(NATIVE)

stubs: build
	$(BIN)/python -m torchtwin._ops.stubs

clean:
	rm -rf build .venv/built

.venv/tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) scikit-build-core cmake ninja
	touch $@

# The build folder persists, so only what changed is compiled again. The references for vision and audio come without
# their dependencies, since those would replace the pinned PyTorch.
.venv/built: .venv/tools CMakeLists.txt $(NATIVE)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --editable '.[check,dev,vision,safetensors]'
	$(PIP) --no-deps torchvision==0.28.0 torchaudio==2.11.0
	$(BIN)/python -m compileall -q impl cases oracle harness reports
	touch $@
