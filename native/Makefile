# Builds and runs the C tests. Each variant has its own folder under ../build/native.
VARIANT ?= sanitized
FLAGS_sanitized = -g -O1 -fPIC -fsanitize=address,undefined,float-cast-overflow \
	-fno-sanitize-recover=all
FLAGS_races = -g -O1 -fsanitize=thread
# Static, so that qemu needs no Arm libraries at run time.
FLAGS_arm = -static

# Where the CPU has no AVX-512, its kernels are run as pairs of AVX2 instructions.
EMULATION := $(shell grep -qsw avx512bw /proc/cpuinfo || echo -DML_EMULATE_AVX512 -Wno-psabi)
WARNINGS = -Wall -Wextra -Wshadow -Wvla -Werror
FLAGS = $(shell sed '/^[^-]/d' flags.txt) $(WARNINGS) $(FLAGS_$(VARIANT))
OUT = ../build/native/$(VARIANT)
LIBRARY = $(patsubst %.c,$(OUT)/%.o,$(wildcard kernels/*.c *.c))
OBJECTS = $(LIBRARY) $(patsubst %.c,$(OUT)/%.o,$(wildcard tests/*.c))

.PHONY: test extension warnings
test: $(OUT)/agreement
	$(RUNNER) $<

# The Python extension, from the same objects as the tests. PYTHON needs cffi.
extension: $(OUT)/_native.abi3.so

# The AVX-512 kernels as they ship, whether or not this CPU could run them.
warnings:
	$(CC) $(FLAGS) -fno-sanitize=all -O3 -c kernels/avx512.c -o /dev/null

$(OUT)/agreement: $(OBJECTS)
	$(CC) $(FLAGS) $^ -lm -o $@

$(OUT)/_native.abi3.so: $(LIBRARY) build.py
	cd .. && $(PYTHON) -c 'from native.build import builder; \
		builder.emit_c_code("native/$(OUT)/_native.c")'
	$(CC) $(FLAGS) -O0 -w -shared -I. $(OUT)/_native.c $(LIBRARY) -lm -o $@ \
		-I$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

$(OUT)/%.o: %.c $(wildcard *.h kernels/*.h) flags.txt Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(EMULATION) -c $< -o $@
