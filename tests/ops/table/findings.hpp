#pragma once

#include <convoy/core/tensor_desc.hpp>

#include <string>
#include <vector>

namespace convoy::cases {

/// Bytes that read as NaN in every floating type. They surround inputs and fill scratch.
inline constexpr std::uint8_t nan_byte = 0xff;
/// Bytes that read as a huge finite value. They fill and surround outputs, so that a copied NaN shows.
inline constexpr std::uint8_t poison_byte = 0x7b;
double poison_value(DType dtype);

/// What is wrong with one run, in bounded space.
class Findings {
public:
    bool empty() const { return notes_.empty() && kinds_.empty(); }
    /// Starts the findings that follow, such as "frame 2".
    void set_context(std::string context) { context_ = std::move(context); }

    void note(const std::string& finding);
    /// Counts the element at a contiguous position of `shape` under `what`. `details` is asked of the first few only.
    template <class Details> void count(const char* what, const Shape& shape, std::int64_t position, Details details) {
        if (std::string* examples = tally(what, shape, position)) {
            *examples += details();
        }
    }

    /// For each kind of fault: how many, the box that holds them, and the first few.
    std::string report() const;
    /// A few words on the first fault.
    std::string first_kind() const { return kinds_.empty() ? notes_.substr(0, 16) : kinds_[0].what; }

private:
    struct Kind {
        std::string context, what;
        Shape shape, lowest, highest;
        std::int64_t count = 0;
        std::string examples;
    };

    std::string* tally(const char* what, const Shape& shape, std::int64_t position);

    std::string context_;
    std::string notes_;
    std::vector<Kind> kinds_;
};

/// Tells unwritten elements and stray NaNs from other wrong values.
const char* fault_of(double wrong_value, DType dtype);
/// With enough digits to tell two floats apart.
std::string digits(double value);
/// Equal bits, NaN payloads aside.
bool same_bits(double a, double b);

} // namespace convoy::cases
