BUILD ?= build$(if $(SANITIZE),/sanitize)
CUDA_HOME ?= /usr/local/cuda
CFLAGS ?= -O2 -g
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
COMPILE = $(CC) -std=c11 -D_DEFAULT_SOURCE -D_POSIX_C_SOURCE=200809L -Wall -Wextra -Werror -Wshadow -ffp-contract=off \
	-pthread -I. -I$(BUILD)/generated -isystem $(CUDA_HOME)/include $(CFLAGS) $(SANITIZERS) -MMD -MP
LINK = $(CC) -pthread $(CFLAGS) $(SANITIZERS) $(LDFLAGS)
LDLIBS := -ljansson -lz -ldl -lm

FOLDERS := $(wildcard support ir frontend reference passes backend_cuda runtime simulator api tools)
PROGRAMS := $(patsubst tools/%_main.c,$(BUILD)/bin/%,$(wildcard tools/*_main.c))
SOURCES := $(filter-out %_main.c,$(shell find $(FOLDERS) -name '*.c' | sort))
GRAMMARS := $(patsubst %.y,$(BUILD)/generated/%.c,$(shell find $(FOLDERS) -name '*.y'))
SCANNERS := $(patsubst %.l,$(BUILD)/generated/%.c,$(shell find $(FOLDERS) -name '*.l'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/objects/%.o) $(GRAMMARS:.c=.o) $(SCANNERS:.c=.o)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/objects/%.o,$(filter-out %_test.c,$(wildcard tests/unit/*.c)))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*_test.c))

.PHONY: all unit-test lit-test clean
.SECONDARY:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-builtin-rules

all: $(BUILD)/libhloc.a $(PROGRAMS)

$(BUILD)/generated/%.c $(BUILD)/generated/%.h: %.y
	@mkdir -p $(@D)
	bison -Wall -Werror --defines=$(BUILD)/generated/$*.h -o $(BUILD)/generated/$*.c $<

$(BUILD)/generated/%.c $(BUILD)/generated/%.h: %.l
	@mkdir -p $(@D)
	flex --header-file=$(BUILD)/generated/$*.h -o $(BUILD)/generated/$*.c $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(GRAMMARS) $(SCANNERS)
	$(COMPILE) -c $< -o $@

$(BUILD)/objects/%.o: %.c | $(GRAMMARS) $(SCANNERS)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# Device code is embedded by the assembler, which the compiler's dependency files do not cover.
$(BUILD)/objects/backend_cuda/device_library.o: $(wildcard kernels/*.cuh)

$(BUILD)/libhloc.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/bin/%: $(BUILD)/objects/tools/%_main.o $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) -o $@

$(BUILD)/libtest.a: $(TEST_SUPPORT)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tests/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/libtest.a $(BUILD)/libhloc.a
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka $(LDLIBS) -o $@

unit-test: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

# `make lit-test TESTS=tests/lit/AREA` runs some of them.
TESTS ?= tests/lit
lit-test: all
	lit -sv --param build=$(BUILD) $(TESTS)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/objects $(BUILD)/generated -name '*.d' 2>/dev/null)
