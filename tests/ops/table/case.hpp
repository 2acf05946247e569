#pragma once

#include "ops/table/oracle.hpp"
#include "ops/table/random.hpp"

#include <convoy/core/op.hpp>

#include <limits>
#include <memory>
#include <optional>
#include <string>

/// The table of cases that the tests check and the benchmarks time.
namespace convoy::cases {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

enum class Data {
    reals,    ///< Every bit of the type in use.
    integers, ///< Small whole numbers, on which the order of a sum cannot matter.
    specials, ///< Those, and each input's `specials` at random places.
};

/// Draws one value. With `whole`, one that every type holds exactly: a small integer, or a few halves or quarters.
/// Use only arithmetic that IEEE 754 fixes, since hashes of the results are committed.
using Fill = std::function<double(Random&, bool whole)>;
/// Reals within `limit` of zero, or integers within `whole_limit`.
Fill uniform(double limit, std::int64_t whole_limit);

enum class Role {
    data,   ///< Supplied by each run, in the variant's type and layout.
    weight, ///< A constant or an operand, of the variant's type or of float32 that rounds to it.
    bias,   ///< The same, except that its reals keep the accumulator's precision.
};

struct CaseInput {
    Shape shape;
    Role role = Role::data;
    Fill fill = uniform(2, 3);
    std::vector<double> specials = {not_a_number};
    std::optional<DType> dtype;  ///< Set when it does not follow the variant's.
    bool always_operand = false; ///< A weight or a bias that no variant makes a constant.
};

/// An input whose specials include the infinities and minus zero.
CaseInput extreme_input(Shape shape);

/// The indices of an input, along rows (axis 0) or columns (1), that an output index reads. Those outside it are
/// ignored.
using Reads = std::function<std::vector<std::int64_t>(std::size_t input, std::size_t axis, std::int64_t output)>;

/// Pairs of an output pixel and a pixel of the first input that it samples. Both count through the batch in row order.
using SampledPixels = std::vector<std::pair<std::int64_t, std::int64_t>>;

struct Case {
    std::string name; ///< Unique in its family. It seeds the inputs.
    std::shared_ptr<const Op> op;
    std::vector<CaseInput> inputs;
    /// Without one, exact mode must still give the general kernel's bits, and fast mode may give any number.
    Oracle oracle;
    /// Unset for an op with no sparse form. Inputs of `Role::data` with the output's rank and batch get masks.
    Reads reads;
    /// The op takes no masks: it publishes the pixels that `reads` one that differs.
    bool finds_changes = false;
    std::optional<DType> output_dtype; ///< For ops that convert.
    /// The data that the oracle can judge. The first is hashed.
    std::vector<Data> data = {Data::reals, Data::integers, Data::specials};
    /// Each kernel runs it in every precision and mode, and not in a seeded sample of them.
    bool thorough = false;
    /// Set when the inputs' values, and not `reads`, say what is read of the first.
    std::function<SampledPixels(const std::vector<Array>& inputs)> samples;
    /// Its sums round even on whole numbers, so kernels that add in another order differ in the last bit.
    bool always_rounds = false;
};

struct Family {
    std::string name;
    std::vector<Case> (*cases)();
    /// Layers too large for an oracle, which the suite "large" and the benchmarks run. May be null.
    std::vector<Case> (*large_cases)() = nullptr;
    /// Batches past 2^31 elements, whose width is a multiple of 32 so that a mask can be filled by bytes. May be null.
    std::vector<Case> (*huge_cases)() = nullptr;
};

const std::vector<Family>& families();

/// Every activation, with usual parameters.
const std::vector<Activation>& all_activations();
/// False when an error in its input has no bounded effect, so that fused cases need whole numbers.
bool has_bounded_slope(const Activation& activation);

/// "2x3x5x7"
std::string shape_name(const Shape& shape);

} // namespace convoy::cases
