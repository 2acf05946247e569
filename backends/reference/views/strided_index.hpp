#pragma once

// A task is the unit of a general kernel that has no sparse form: `template <class Real> void run(std::int64_t index)`.
// Each backend has one driver that runs any task for a range of indices, in no set order.

#include "reference/math/scalar.hpp"

namespace convoy::portable {

/// Floating values whose type is known at run time.
struct TypedData {
    void* data = nullptr;
    DType dtype = DType::float32;

    template <class Real> CONVOY_PORTABLE Real at(std::int64_t offset) const { return load<Real>(data, dtype, offset); }
    template <class Real> CONVOY_PORTABLE void set(std::int64_t offset, Real value) const {
        store(data, dtype, offset, value);
    }
};

/// Turns a flat index over some axes into an offset in each of several tensors.
template <int Tensors> struct StridedIndex {
    static constexpr int capacity = 8;
    struct Offsets {
        std::int64_t of[Tensors];
    };

    std::int32_t axes = 0; ///< Innermost first.
    std::int64_t sizes[capacity] = {};
    Offsets strides[capacity] = {};

    /// Adds an axis outside the others, merging it with the last where every tensor allows.
    void add_outer(std::int64_t size, const Offsets& axis_strides) {
        bool merges = axes > 0;
        for (int tensor = 0; merges && tensor < Tensors; ++tensor) {
            merges = axis_strides.of[tensor] == strides[axes - 1].of[tensor] * sizes[axes - 1];
        }
        if (merges) {
            sizes[axes - 1] *= size;
        } else if (size != 1) {
            sizes[axes] = size;
            strides[axes++] = axis_strides;
        }
    }

    CONVOY_PORTABLE std::int64_t count() const {
        std::int64_t product = 1;
        for (int axis = 0; axis < axes; ++axis) {
            product *= sizes[axis];
        }
        return product;
    }

    CONVOY_PORTABLE Offsets offsets(std::int64_t index) const {
        Offsets result{};
        for (int axis = 0; axis < axes; ++axis) {
            const std::int64_t outer = axis + 1 < axes ? index / sizes[axis] : 0;
            CONVOY_UNROLL
            for (int tensor = 0; tensor < Tensors; ++tensor) {
                result.of[tensor] += (index - outer * sizes[axis]) * strides[axis].of[tensor];
            }
            index = outer;
        }
        return result;
    }
};

} // namespace convoy::portable
