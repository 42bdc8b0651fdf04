#include "direct.h"

#include "kernels/table.h"

struct ml_direct {
    const ml_histograms *histograms;
    const ml_chunk *chunk;
    int32_t *sums;
    ml_split_scratch scratch;
    /* The features that are searched together. */
    ml_strip strip;
    ml_tile tiles[ML_PANEL / ML_TILE];
    int32_t features[ML_PANEL], places[ML_PANEL];
    uint8_t true_bins[ML_PANEL][ML_MAX_BINS];
};

ml_direct *ml_direct_make(ml_arena *arena, const ml_histograms *histograms, int32_t worker,
                          int32_t *sums, ml_split_scratch scratch) {
    ml_direct *direct = ML_NEW(arena, ml_direct, 1);
    if (!arena->failed) {
        *direct = (ml_direct){histograms, &histograms->chunks[worker], sums, .scratch = scratch};
    }
    return direct;
}

static uint8_t *bytes_of(const ml_direct *direct, int32_t member) {
    return (uint8_t *)(direct->chunk->tiles + member / ML_TILE * ML_CHUNK_STRIDE) +
           member % ML_TILE;
}

static void gather(const ml_direct *direct, int32_t rows) {
    const uint32_t *restrict listed = direct->chunk->rows;
    for (int32_t member = 0; member < direct->strip.features; member++) {
        int32_t place = direct->places[member];
        ml_panel panel = direct->histograms->shards->bins->panels[place / ML_PANEL];
        const uint8_t *source = panel.bytes + place % ML_PANEL;
        uint8_t *restrict bytes = bytes_of(direct, member);
        for (int64_t at = 0; at < rows; at++) {
            bytes[at * ML_TILE] = source[(int64_t)listed[at] * panel.stride];
        }
    }
}

/* Numbers a feature's bins that have rows from 1; missing stays 0. Returns how many that makes. */
static int32_t renumber(uint8_t *restrict bytes, int32_t rows, uint8_t *restrict true_bins) {
    uint64_t seen[ML_MAX_BINS / 64] = {1};
    uint8_t numbers[ML_MAX_BINS];
    int32_t count = 0;
    for (int32_t at = 0; at < rows * ML_TILE; at += ML_TILE) {
        seen[bytes[at] / 64] |= UINT64_C(1) << bytes[at] % 64;
    }
    /* One loop over all four words, because the end of each would be mispredicted. */
    for (int32_t word = 0; word < ML_MAX_BINS / 64;) {
        uint64_t bits = seen[word];
        uint8_t bin = (uint8_t)(64 * word + __builtin_ctzll(bits | UINT64_C(1) << 63));
        numbers[bin] = (uint8_t)count;
        true_bins[count] = bin;
        count += bits != 0;
        word += (seen[word] = bits & (bits - 1)) == 0;
    }
    for (int32_t at = 0; at < rows * ML_TILE; at += ML_TILE) {
        bytes[at] = numbers[bytes[at]];
    }
    return count;
}

static void restore_bins(ml_split *split, const uint8_t *true_bins, int32_t count) {
    split->bin = true_bins[split->bin];
    split->next_bin = true_bins[split->next_bin];
    if (split->is_set) {
        /* The bins without rows go as missing does; the others are flipped where they differ. */
        ml_set numbered = split->left_bins;
        memset(&split->left_bins, split->missing_left ? UINT8_MAX : 0, sizeof numbered);
        for (int32_t number = 1; number < count; number++) {
            bool differs = ml_set_has(&numbered, number) != split->missing_left;
            split->left_bins.bytes[true_bins[number] / 8] ^= differs << true_bins[number] % 8;
        }
    }
}

static ml_split search_listed(ml_direct *direct, const ml_node *node, int32_t index) {
    const ml_histograms *histograms = direct->histograms;
    ml_strip *strip = &direct->strip;
    bool is_small = node->rows <= histograms->rows_worth_renumbering;
    int32_t counts[ML_PANEL];
    ml_row_reader reader = {.shards = {0, histograms->shards->count}, .node = index};
    for (int32_t rows, done = 0; done < node->rows; done += rows) {
        rows = ml_read_rows(&reader, histograms->shards, direct->chunk->rows);
        gather(direct, rows);
        for (int32_t member = 0; done == 0 && member < strip->features; member++) {
            counts[member] =
                is_small ? renumber(bytes_of(direct, member), rows, direct->true_bins[member])
                         : ml_bin_count(histograms->shards->bins, direct->features[member]);
        }
        for (int32_t first = 0; done == 0 && first < strip->features; first += ML_TILE) {
            int32_t features = ML_MIN(ML_TILE, strip->features - first), bins = 0;
            for (int32_t member = first; member < first + features; member++) {
                bins = ML_MAX(bins, counts[member]);
            }
            ml_strip_add(strip, &direct->tiles[first / ML_TILE], first, features, bins,
                         histograms->sketch->criterion.lanes);
        }
        ml_current_kernels()->add_gathered(histograms->sketch, strip, direct->chunk, rows,
                                           done == 0, direct->sums);
    }
    ml_split split =
        ml_best_split(histograms, strip, direct->sums, NULL, node->path, direct->scratch);
    for (int32_t member = 0; is_small && member < strip->features; member++) {
        if (direct->features[member] == split.feature) {
            restore_bins(&split, direct->true_bins[member], counts[member]);
        }
    }
    return split;
}

ml_split ml_direct_split(ml_direct *direct, const ml_tree *tree, int32_t node,
                         const uint8_t *allowed) {
    const ml_histograms *histograms = direct->histograms;
    const ml_bins *bins = histograms->shards->bins;
    /* No feature has more bins than the first, so a strip as long as the first one has room. */
    int32_t most = histograms->strips[0].features;
    ml_split best = {.feature = -1};
    for (int32_t place = 0; place < bins->features;) {
        int32_t count = 0;
        for (; place < bins->features && count < most; place++) {
            direct->places[count] = place;
            direct->features[count] = bins->feature_at[place];
            count += !allowed || allowed[bins->feature_at[place]];
        }
        direct->strip = (ml_strip){direct->tiles, direct->features, .features = count};
        ml_split split = count ? search_listed(direct, &tree->nodes[node], node) : best;
        best = ml_split_is_beaten(&best, split.score, split.feature) ? split : best;
    }
    return best;
}
