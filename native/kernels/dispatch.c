#include <stdatomic.h>

#include "table.h"

static _Atomic(const ml_kernels *) chosen;

static const ml_kernels *supported(int32_t index) {
    const ml_kernels *sets[3];
    int32_t count = 0;
#if defined(__x86_64__)
    /* These also check that the operating system saves the wide registers. */
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
#ifdef ML_EMULATE_AVX512
    has_avx512 = true;
#endif
    if (has_avx2 && has_avx512) {
        sets[count++] = &ml_avx512_kernels;
    }
    if (has_avx2) {
        sets[count++] = &ml_avx2_kernels;
    }
#endif
    sets[count++] = &ml_portable_kernels;
    return index >= 0 && index < count ? sets[index] : NULL;
}

const ml_kernels *ml_current_kernels(void) {
    const ml_kernels *kernels = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (!kernels) {
        kernels = supported(0);
        atomic_store(&chosen, kernels);
    }
    return kernels;
}

const char *ml_kernels_available(int32_t index) {
    return supported(index) ? supported(index)->name : NULL;
}

const char *ml_kernels_active(void) {
    return ml_current_kernels()->name;
}

ml_status ml_kernels_use(const char *name) {
    for (int32_t index = 0; supported(index); index++) {
        if (strcmp(supported(index)->name, name) == 0) {
            atomic_store(&chosen, supported(index));
            return ML_OK;
        }
    }
    return ML_BAD_INPUT;
}
