#include "ops/table/findings.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/host_tensor.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

namespace convoy::cases {

double poison_value(DType dtype) {
    const HostTensor one(dtype, {});
    std::memset(one.data(), poison_byte, size_of(dtype));
    return one.get(0);
}

void Findings::note(const std::string& finding) {
    if (notes_.size() < 600) {
        notes_ += text("\n    ", context_, finding);
    }
}

std::string* Findings::tally(const char* what, const Shape& shape, std::int64_t position) {
    Shape index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
        index[axis] = position % shape[axis];
    }
    auto kind = std::ranges::find_if(
        kinds_, [&](const Kind& known) { return known.what == what && known.context == context_; });
    if (kind == kinds_.end()) {
        kind = kinds_.insert(kind, {context_, what, shape, index, index});
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        kind->lowest[axis] = std::min(kind->lowest[axis], index[axis]);
        kind->highest[axis] = std::max(kind->highest[axis], index[axis]);
    }
    // Later examples show whether the fault repeats with a period.
    const std::int64_t count = ++kind->count;
    if (count > 3 && count != 20 && count != 200) {
        return nullptr;
    }
    return &(kind->examples += text("\n      ", to_string(index), ' '));
}

std::string Findings::report() const {
    std::string all = notes_;
    for (const Kind& kind : kinds_) {
        all += text("\n    ", kind.context, kind.what, ": ", kind.count, " of ", element_count(kind.shape), " in ",
                    to_string(kind.shape), ", from ", to_string(kind.lowest), " to ", to_string(kind.highest),
                    kind.examples);
    }
    return all;
}

const char* fault_of(double wrong_value, DType dtype) {
    if (std::isnan(wrong_value)) {
        return "stray NaN (padding, scratch or another pixel was read)";
    }
    return wrong_value == poison_value(dtype) ? "never written" : "wrong values";
}

std::string digits(double value) {
    std::array<char, 32> buffer{};
    char* const end = buffer.data() + buffer.size();
    const auto narrow = static_cast<float>(value);
    return {
        buffer.data(),
        (narrow == value ? std::to_chars(buffer.data(), end, narrow) : std::to_chars(buffer.data(), end, value)).ptr};
}

bool same_bits(double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

} // namespace convoy::cases
