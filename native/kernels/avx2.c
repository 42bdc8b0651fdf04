#include "table.h"

#if defined(__x86_64__)
#define KERNELS ml_avx2_kernels
#define KERNELS_NAME "avx2"
#define KERNELS_TARGET "avx2,bmi2"
#define VECTOR_BYTES 32
#include "set.h"
#endif
