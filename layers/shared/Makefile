# SAM's own Python builder ships no bytecode, and Lambda cannot cache any on its read-only disk.
TARGET = $(ARTIFACTS_DIR)/python
MACHINE ?= aarch64

build-SharedLayer:
	python3.14 -m pip install --quiet --no-compile --no-deps --only-binary=:all: --python-version 3.14 \
		--platform manylinux_2_28_$(MACHINE) --platform manylinux2014_$(MACHINE) \
		--target "$(TARGET)" --requirement requirements.txt
	cp -R judgestack_core "$(TARGET)/"
	find "$(TARGET)" -name __pycache__ -prune -exec rm -r {} +
	python3.14 -m compileall -q -j 0 --invalidation-mode unchecked-hash "$(TARGET)"
