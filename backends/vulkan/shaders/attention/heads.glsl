// The parameters of both attention shaders. See reference/attention/attention_task.hpp.

layout(constant_id = 3) const bool has_biases = false;

struct Matrices {
    Data values;
    int outer_stride, inner_stride, head_stride, row_stride, column_stride, sharing_heads;
};

PARAMETERS {
    int tiles;
    Matrices result, query, key, value, first_bias, second_bias;
    int inner, heads, queries, keys, key_channels, value_channels, bias_count;
    float scale;
    bool zeroes_masked_rows;
    bool has_quads; // Each quad of a query, a key or a value is one load.
};

int start_of(Matrices matrices, int head) {
    const int member = head / heads;
    return member / inner * matrices.outer_stride + modulo(member, inner) * matrices.inner_stride +
           modulo(head, heads) / matrices.sharing_heads * matrices.head_stride;
}

// Returns zero outside the matrix. `size` holds its rows and columns.
float element_of(Matrices matrices, int start, ivec2 size, int row, int column) {
    return row < size.x && column < size.y
               ? load(matrices.values, start + row * matrices.row_stride + column * matrices.column_stride)
               : 0;
}

// A product's score, or minus infinity past the last key. `starts` are those of the head's biases.
float score_of(float product, ivec2 starts, int row, int own_key) {
    float score = product * scale;
    if (has_biases) {
        score += element_of(first_bias, starts.x, ivec2(queries, keys), row, own_key);
    }
    if (has_biases && bias_count > 1) {
        score += element_of(second_bias, starts.y, ivec2(queries, keys), row, own_key);
    }
    return own_key < keys ? score : -INFINITY;
}

ivec2 bias_starts_of(int head) {
    return ivec2(bias_count > 0 ? start_of(first_bias, head) : 0, bias_count > 1 ? start_of(second_bias, head) : 0);
}

float factor_for(float total) { return total != 0 ? quotient(1, total) : zeroes_masked_rows ? 1 : NOT_A_NUMBER; }
