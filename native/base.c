#include "base.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *ml_arena_alloc(ml_arena *arena, int64_t count, size_t size) {
    size_t bytes;
    void *block;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, ML_CACHE_LINE, &bytes) ||
        posix_memalign(&block, bytes < HUGE_PAGE ? ML_CACHE_LINE : HUGE_PAGE, bytes) != 0) {
        arena->failed = true;
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* Rows are read at scattered addresses, which on small pages misses the TLB each time. */
    if (bytes >= HUGE_PAGE) {
        (void)madvise(block, bytes, MADV_HUGEPAGE);
    }
#endif
    *(void **)block = arena->last_block;
    arena->last_block = block;
    arena->bytes += (int64_t)bytes + ML_CACHE_LINE;
    return (char *)block + ML_CACHE_LINE;
}

void ml_arena_free(ml_arena *arena) {
    while (arena->last_block) {
        void *block = arena->last_block;
        arena->last_block = *(void **)block;
        free(block);
    }
}

int32_t ml_padded_width(int32_t outputs) {
    return outputs <= 2 ? outputs : outputs <= 4 ? 4 : (int32_t)ml_round_up(outputs, 8);
}
