#include "table.h"

#if defined(__x86_64__)
#define KERNELS ml_avx512_kernels
#define KERNELS_NAME "avx512"
/* Tests on a CPU without AVX-512 run the same 64-byte code, which the compiler then splits. */
#ifdef ML_EMULATE_AVX512
#define KERNELS_TARGET "avx2,bmi2"
#else
#define KERNELS_TARGET "avx2,bmi2,avx512f,avx512bw,avx512dq,avx512vl"
#endif
#define VECTOR_BYTES 64
#include "set.h"
#endif
