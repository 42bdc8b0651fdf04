/* The baseline of any CPU: SSE2 on x86-64, NEON on 64-bit Arm. */
#define KERNELS ml_portable_kernels
#define KERNELS_NAME "portable"
#define VECTOR_BYTES 16
#include "set.h"
