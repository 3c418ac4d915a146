# `make fuzz` runs each of FUZZ for FUZZ_SECONDS. docs/limits.md has the rest.
FUZZ ?= hlo stablehlo tensor_file cubin values
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_BUILD = $(DOWNLOADS)/fuzz

.PHONY: fuzz fuzzers fuzz-seeds
fuzz: $(FUZZ:%=fuzz-%)

# A build of its own, in which BUILD is FUZZ_BUILD.
fuzzers:
	@FUZZ_CC='$(FUZZ_CC)' $(SETUP) fuzz
	@$(MAKE) BUILD=$(FUZZ_BUILD) DOWNLOADS=$(DOWNLOADS) CC='$(FUZZ_CC)' SANITIZE=1 FOLDERS='$(filter-out simulator,$(FOLDERS))' \
		CFLAGS='-O1 -gline-tables-only -fsanitize=fuzzer-no-link' \
		$(addprefix $(FUZZ_BUILD)/,module_fuzzer tensor_file_fuzzer cubin_fuzzer values_fuzzer)

$(BUILD)/module_fuzzer: $(BUILD)/objects/tests/fuzz/tokens.o
$(BUILD)/%_fuzzer: $(BUILD)/objects/tests/fuzz/%.o $(BUILD)/libhloc.a
	$(LINK) -fsanitize=fuzzer $(filter %.o,$^) $(BUILD)/libhloc.a $(LDLIBS) -o $@

fuzz-seeds: all test-tools
	python3 tests/fuzz/seeds.py $(BUILD)/bin $(FUZZ_BUILD)/seeds

# Both grammars share a program. An array that is too large for memory must be an error, so allocation may fail.
fuzz-%: fuzzers fuzz-seeds
	@mkdir -p $(FUZZ_BUILD)/corpus/$*
	ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256 UBSAN_OPTIONS=print_stacktrace=1 \
		$(FUZZ_BUILD)/$(if $(filter hlo stablehlo,$*),module,$*)_fuzzer -max_total_time=$(FUZZ_SECONDS) -timeout=25 \
		-max_len=65536 -len_control=0 -artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$* $(FUZZ_BUILD)/seeds/$* \
		2>$(FUZZ_BUILD)/$*.log || { grep -av '^#[0-9]' $(FUZZ_BUILD)/$*.log | tail -n 80; false; }
	@echo "$*: $$(tail -n 1 $(FUZZ_BUILD)/$*.log)"
