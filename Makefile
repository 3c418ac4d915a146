# docs/building.md describes the targets and the variables.
BUILD ?= build$(if $(SANITIZE),/sanitize)
# Where the Python environment and NVIDIA's wheels are installed.
DOWNLOADS ?= $(BUILD:%/sanitize=%)
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
TESTS ?= tests/unit tests/lit
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

export PATH := $(abspath $(DOWNLOADS))/venv/bin:$(PATH)
# The programs look in CUDA_HOME first, which would hide the wheels from them.
ifneq ($(CUDA_WHEELS),)
unexport CUDA_HOME
endif
SETUP = DOWNLOADS='$(DOWNLOADS)' CC='$(CC)' scripts/setup.sh
MAKEFLAGS += --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),--jobs=$(JOBS))

.PHONY: all run test unit-test lit-test regress random test-tools bench bench-check bench-tools jax-sweep lint format docs gpu-pack gpu-check clean
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# Every build starts by looking for its tools and for CUDA. The file changes, and everything with it, only if CUDA does.
ifneq ($(filter-out clean format gpu-check,$(or $(MAKECMDGOALS),all)),)
include $(BUILD)/cuda.mk
.PHONY: always
$(BUILD)/cuda.mk: always
	@$(SETUP) build $@
endif

# A newer compiler's new warning must not stop a user's build.
WERROR := $(if $(CI),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
LANGUAGE = -std=c11 -D_DEFAULT_SOURCE -D_POSIX_C_SOURCE=200809L -Wall -Wextra -Wshadow $(WERROR) -ffp-contract=off \
	-fPIC -fno-semantic-interposition -pthread -I. -I$(BUILD)/generated $(CUDA_INCLUDES)
COMPILE = $(CC) $(LANGUAGE) $(CFLAGS) $(SANITIZERS) -MMD -MP -MT $@
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZERS) $(LDFLAGS)
LDLIBS := -ljansson -lz -ldl -lm

FOLDERS := $(wildcard support ir frontend reference passes backend_cuda runtime simulator api tools)
PROGRAMS := $(patsubst tools/%_main.c,$(BUILD)/bin/%,$(wildcard tools/*_main.c))
PLUGIN_SOURCES := $(wildcard api/pjrt/*.c)
SOURCES := $(filter-out %_main.c $(PLUGIN_SOURCES),$(shell find $(FOLDERS) -name '*.c' | sort))
GRAMMARS := $(patsubst %.y,$(BUILD)/generated/%.c,$(shell find $(FOLDERS) -name '*.y'))
SCANNERS := $(patsubst %.l,$(BUILD)/generated/%.c,$(shell find $(FOLDERS) -name '*.l'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/objects/%.o) $(GRAMMARS:.c=.o) $(SCANNERS:.c=.o)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/objects/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*_test.c))

all: $(BUILD)/libhloc.a $(PROGRAMS)

$(BUILD)/generated/%.c $(BUILD)/generated/%.h: %.y
	@mkdir -p $(@D)
	bison -Wall $(WERROR) --defines=$(BUILD)/generated/$*.h -o $(BUILD)/generated/$*.c $<

$(BUILD)/generated/%.c $(BUILD)/generated/%.h: %.l
	@mkdir -p $(@D)
	flex --header-file=$(BUILD)/generated/$*.h -o $(BUILD)/generated/$*.c $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(GRAMMARS) $(SCANNERS)
	$(COMPILE) -Wno-misleading-indentation -c $< -o $@

$(BUILD)/objects/%.o: %.c $(BUILD)/cuda.mk | $(GRAMMARS) $(SCANNERS)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/objects/support/os/library.o: private LANGUAGE += -DHLOC_LIBRARY_PATH='"$(CUDA_LIBRARY_PATH)"'
# Device code is embedded by the assembler, which the compiler's dependency files do not cover.
$(BUILD)/objects/backend_cuda/nvrtc/device_library.o: $(wildcard kernels/*.cuh)
$(BUILD)/objects/backend_cuda/nvrtc/device_library.o $(BUILD)/tidy/backend_cuda/nvrtc/device_library.ok: private LANGUAGE += \
	-D'DEVICE_FILES(X)=$(patsubst kernels/%.cuh,X(%),$(sort $(wildcard kernels/*.cuh)))'
$(patsubst %.c,$(BUILD)/objects/%.o,$(wildcard tests/unit/*.c)): | test-tools

$(BUILD)/libhloc.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(PROGRAMS): $(BUILD)/bin/%: $(BUILD)/objects/tools/%_main.o $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) -o $@

$(BUILD)/bench/%: $(BUILD)/objects/bench/%.o $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(BUILD)/libhloc.a $(LDLIBS) -o $@

$(BUILD)/libtest.a: $(TEST_SUPPORT)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tests/failing_calls_test: private LDFLAGS += -Wl,--wrap=library_open
$(BUILD)/tests/out_of_memory_test: private LDFLAGS += -Wl,--wrap=rescued_allocate
$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/libtest.a $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka $(LDLIBS) -o $@

run: all
	$(BUILD)/bin/hloc compile examples/mlp/model.hlo -o $(BUILD)/mlp.cubin
	$(BUILD)/bin/hlorun $(BUILD)/mlp.cubin --input=examples/mlp/inputs.npz

docs: $(BUILD)/tests/op_table_test all
	$< --write
	PATH="$(abspath $(BUILD))/bin:$$PATH" python3 tests/lit/structure/Inputs/console.py docs/walkthrough.md --write

RUN_TESTS = python3 scripts/run_tests.py --workers=$(JOBS) --param=build=$(BUILD)

test-tools:
	@$(SETUP) test

test: plugin $(UNIT_TESTS) test-tools
	@$(RUN_TESTS) $(TESTS)

unit-test: $(UNIT_TESTS) test-tools
	@$(RUN_TESTS) tests/unit

# One of the regression reports runs a unit test.
lit-test regress: $(BUILD)/tests/bf16_normalization_test

lit-test: plugin test-tools
	@$(RUN_TESTS) $(filter-out tests/unit,$(TESTS))

regress: all test-tools
	@rm -rf $(BUILD)/lit/regressions
	@HLOC_VERIFY_EACH=1 HLOC_TUNE=off $(BUILD)/bin/hloc regress "$(or $(REPORTS),tests/regressions)" \
		--run-commands --keep=$(BUILD)/lit/regressions $(if $(JUNIT),--junit="$(JUNIT)")

random: all
	@PATH="$(abspath $(BUILD))/bin:$$PATH" HLOC_VERIFY_EACH=1 XDG_CACHE_HOME=/dev/null \
		python3 tests/random/run.py $(BUILD)/random $(FIRST:%=--first=%) $(COUNT:%=--count=%)

bench-tools:
	@$(SETUP) bench

# Unlike the library that is installed, it finds NVIDIA's where the build did.
$(BUILD)/bench/libhloc.so: $(filter $(BUILD)/objects/api/library/%,$(OBJECTS)) $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-Bsymbolic $^ $(LDLIBS) -o $@

bench: all $(BUILD)/bench/libhloc.so bench-tools
	@python3 bench/run.py --build='$(BUILD)' $(BENCH)

bench-check: all bench-tools
	@python3 bench/check.py --build='$(BUILD)' $(BENCH)

jax-sweep: all
	@$(SETUP) sweep
	@'$(DOWNLOADS)/newest-jax/bin/python' tests/sweep/symbolic.py --build='$(BUILD)'
	@'$(DOWNLOADS)/newest-jax/bin/python' tests/sweep/sweep.py --build='$(BUILD)' $(SWEEP)

gpu-pack: all $(UNIT_TESTS) test-tools
	scripts/gpu_pack.sh $(BUILD) $(PROGRAMS) $(UNIT_TESTS)

gpu-check:
	@scripts/gpu_check.sh $(BUILD) $(TESTS)

include scripts/install.mk scripts/python.mk

C_FILES = $(shell find $(FOLDERS) $(wildcard kernels tests examples bench) -name '*.[ch]' -o -name '*.cuh' | sort)
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(SOURCES) $(PLUGIN_SOURCES) $(wildcard tools/*_main.c tests/unit/*.c) bench/dispatch.c)
.PHONY: lint-tools lint-style

lint-tools:
	@$(SETUP) lint

lint-style: lint-tools
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	ruff check --quiet
	ruff format --check --quiet
	mypy

# An object is rebuilt whenever one of its headers changes, so it says when to look again.
$(BUILD)/tidy/%.ok: $(BUILD)/objects/%.o .clang-tidy | lint-tools
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $*.c -- $(LANGUAGE) >$@ 2>&1 || { cat $@; false; }

lint: lint-style $(TIDY_STAMPS)

format: lint-tools
	@$(CLANG_FORMAT) -i $(C_FILES)
	ruff format --quiet

clean:
	rm -rf $(BUILD)

-include tests/fuzz/fuzz.mk

-include $(shell find $(BUILD)/objects $(BUILD)/generated -name '*.d' 2>/dev/null)
