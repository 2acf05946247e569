// Grows a mask by any op's reach.

// A mask, and the tables of ReachTables that say what it reaches.
struct Source {
    Address mask, row_spans, pair_starts, pair_words, pair_bits;
    int row_step, height, row_words;
};

// A word of the output's dirty pixels.
uint reached(Source source, int image, int row, int word) {
    const ivec2 rows = ivec2(Pairs(source.row_spans).at[row]);
    const int end = Ints(source.pair_starts).at[word + 1];
    uint result = 0;
    for (int pair = Ints(source.pair_starts).at[word]; pair < end; ++pair) {
        const int first = (image * source.height + rows.x) * source.row_words + Ints(source.pair_words).at[pair];
        uint changed = 0;
        for (int index = 0; index < rows.y; ++index) {
            changed |= Words(source.mask).at[first + index * source.row_step * source.row_words];
        }
        if (changed != 0) {
            for (int quad = 0; quad < 8; ++quad) {
                const uvec4 hits = min(Quads(source.pair_bits).at[pair * 8 + quad] & changed, 1u);
                result |= (hits.x | hits.y << 1 | hits.z << 2 | hits.w << 3) << 4 * quad;
            }
        }
    }
    return result;
}
