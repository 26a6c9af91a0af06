PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test check install-check wheels reference benchmark accuracy segmenter \
	chest-encoder sign-network xray-chest xray-pneumonia

demo: .venv/.core
	$(BIN)/pleura demo -o pleura-demo --force

test: .venv/.dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check:
	PYTHON=$(PYTHON) .ci/check-install

wheels: | $(BIN)/python
	$(BIN)/pip install --quiet uv
	$(BIN)/python tools/wheels.py

reference: .venv/.core
	$(BIN)/python tools/reference.py

benchmark: .venv/.peers
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m benchmarks $(ONLY)

accuracy: .venv/.peers
	$(BIN)/python -m benchmarks.accuracy $(ONLY)
ifndef ONLY
	$(BIN)/python -m benchmarks.chest $(DATA)
	$(BIN)/python -m benchmarks.adaptation $(DATA)
	$(BIN)/python -m benchmarks.sign_accuracy
	$(BIN)/python -m benchmarks.refusal_accuracy
endif

# The U-Net that ships. Only rows whose film and mask are both CC BY may train it.
segmenter: .venv/.dev
	$(BIN)/pleura train-segmenter $(DATA)/cxr-masks --where attribution_only=yes --by convention \
		--credit "$$(cat src/pleura/imaging/lung_unet.credit.txt)" \
		--jobs 1 --force -o src/pleura/imaging/lung_unet.onnx

# The thorax locator and the chest encoder that ship. It needs a GPU.
# Both built-in models must be made again after it.
chest-encoder: .venv/.dev
	$(BIN)/python -m pleura.networks.chest_training $(DATA) build/chest
	cp build/chest/*.onnx src/pleura/imaging/

sign-network: .venv/.dev
	$(BIN)/python -m pleura.networks.sign_training src/pleura/features/signs/network.onnx

xray-chest: .venv/.dev
	$(BIN)/python tools/xray_chest.py $(DATA) src/pleura/models/built_in/$@.pleura

xray-pneumonia: .venv/.core
	$(BIN)/pleura train $(DATA)/cxr-pneumonia --set ages=0-12 \
		--about "$$(cat src/pleura/models/built_in/$@.txt)" --force -o build/$@.pleura
	cp build/$@.pleura src/pleura/models/built_in/

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[cluster,deep,dev,node,serve]'
	touch $@

.venv/.peers: .venv/.dev benchmarks/requirements.txt
	$(BIN)/pip install --quiet setuptools wheel
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -r benchmarks/requirements.txt
	touch $@
