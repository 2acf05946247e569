#version 460
#extension GL_GOOGLE_include_directive : require

// Clears several masks. Each row of groups takes one.

#include "common/tensors.glsl"

struct Range {
    Address first;
    int words;
};

PARAMETERS { Range ranges[128]; };

void main() {
    const Range range = ranges[gl_WorkGroupID.y];
    FOR_TURNS(first, threads, range.words) {
        if (first + THREAD < range.words) {
            Words(range.first).at[first + THREAD] = 0;
        }
    }
}
