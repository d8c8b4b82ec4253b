# make run          open the dashboard
# make test         run the quick tests, which touch every feature
# make test-all     run every test, which takes over an hour
# make docs         build the manual as a site, in build/site
# make setup        install everything, and do nothing else

PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread each are quicker than one of two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2
COURSE_TESTS := tests/lessons/test_notebooks.py tests/browser/test_teaching.py

.PHONY: run test test-all test-slow test-course test-exhaustive test-load html setup lint recorded measured results atlas bench gpu docs tables notebooks screenshot pictures constraints

run: .venv/.installed
	$(BIN)/permlab dashboard $(ARGS)

test: setup
	$(PYTEST) --dist worksteal -m "not (slow or exhaustive or load)" $(COURSE_TESTS:%=--ignore=%) $(ARGS)

test-all: test test-slow test-course test-exhaustive test-load

# The tests of one file share a server and a browser.
test-slow: setup
	$(PYTEST) --dist loadfile -m "slow and not exhaustive" $(COURSE_TESTS:%=--ignore=%) $(ARGS)

# Each notebook has a kernel of its own, and two run at a time.
test-course: setup
	$(PYTEST) --maxschedchunk 1 --durations 12 $(COURSE_TESTS) $(ARGS)

# The remaining cases of the tests that have many. ARGS may name a folder, such as tests/auditing.
test-exhaustive: setup
	$(PYTEST) --dist worksteal -m exhaustive $(ARGS)

# Uses each control of each live page 20 times, or PERMLAB_USES times, while two cores are busy.
test-load: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -m load $(ARGS)

setup: .venv/.installed-all

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# The runs in data/ that every page opens on.
recorded: setup
	$(BIN)/python tools/record.py
	$(BIN)/python tools/record_course.py
	$(BIN)/python tools/record_prompts.py

# The tables in docs/measured.md. ARGS may name some of them.
measured: setup
	$(BIN)/python benchmarks/measure.py $(ARGS)

# The manual as a site that works offline. Any warning or broken link fails the build.
docs: setup
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict $(ARGS)

# The tables in docs/training.md, and the index in docs/reference.md.
tables: .venv/.installed
	$(BIN)/python tools/declared.py

# The tables in docs/speed.md. ARGS may name some of them.
bench: setup
	OMP_NUM_THREADS=1 PYTHONPATH=benchmarks $(BIN)/python -m speed $(ARGS)

# The atlas of real models, in data/atlas.json and docs/atlas.md. ARGS may name some of its rows.
atlas: setup
	OMP_NUM_THREADS=1 PYTHONPATH=benchmarks $(BIN)/python -m atlas $(ARGS)

# The CUDA tests, and the GPU's tables in docs/speed.md with their targets. It installs nothing, and needs neither Streamlit nor plotly.
gpu: GPU_PYTHON = PYTHONPATH=lib:benchmarks $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
gpu:
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no CUDA GPU here; make bench measures the CPU")'
	$(GPU_PYTHON) -m pytest tests/core/test_devices.py tests/training/test_device_steps.py -k cuda
	$(GPU_PYTHON) -m speed gpu-penalty gpu-sort gpu-stacks gpu-training gpu-library

# The published tables, in data/results and docs/results.md. ARGS may name some, or be --page.
results: .venv/.installed
	$(BIN)/python benchmarks/results.py $(ARGS)

# Runs the notebooks, and stores their outputs with a PNG of each figure. ARGS may give the numbers of some.
notebooks: setup
	OMP_NUM_THREADS=1 $(BIN)/python tools/run_notebooks.py $(ARGS)

# The course as static pages, which work offline.
html: setup
	$(BIN)/python tools/build_html.py build/course

screenshot: setup
	PYTHONPATH=benchmarks $(BIN)/python tools/screenshot.py

# The pictures in docs/pictures. ARGS may name some of them.
pictures: setup
	PYTHONPATH=benchmarks $(BIN)/python tools/pictures.py $(ARGS)

# Pins the direct dependencies to the versions in .venv.
constraints:
	$(BIN)/python tools/pin.py

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) tools/install.py notebooks,molecules
	@touch $@

.venv/.installed-all: pyproject.toml constraints.txt
	$(PYTHON) tools/install.py notebooks,molecules,meshes,language,chat,cluster,dev
	@touch .venv/.installed $@
