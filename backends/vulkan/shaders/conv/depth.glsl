// The terms of a convolution's sum. Each is up to four input channels at one tap. Padding terms have a count of zero.

struct Term {
    int part, channel, count; // `channel` is relative to the joined image `part`, or to the group.
    int tap;
};

Term term_at(Address terms, int index) {
    const ivec4 words = ivec4(Quads(terms).at[index]);
    return Term(words.x & 0xff, words.y, words.x >> 8, words.z);
}

// The channel of the weight that the term starts at.
int weight_channel(Address terms, int index) { return Ints(terms).at[4 * index + 3]; }
