#pragma once

#include "ops/table/findings.hpp"
#include "ops/table/variant.hpp"

#include <map>
#include <tuple>

namespace convoy::cases {

/// What one output may hold: each element lies from `low` to `high`, or is NaN where they are.
struct Target {
    Shape shape;
    DType dtype;
    std::vector<double> low, high;
    bool bitwise = false; ///< The sign of zero counts too.

    bool accepts(std::size_t index, double value) const;
    std::string describe(std::size_t index) const;
    void check(std::size_t index, double value, Findings& findings) const;
};

/// A case's inputs and right results, each worked out once, when a variant first needs it.
class Answers {
public:
    explicit Answers(const Case& tested) : case_(tested) {}

    const Case& tested() const { return case_; }
    const std::vector<Array>& values(const Variant& variant);
    /// The inputs in the types that the variant stores them in.
    const std::vector<HostTensor>& inputs(const Variant& variant);
    /// What a kernel is offered.
    Problem problem(const Variant& variant);
    /// In fast mode the oracle's bounds. In exact mode the bits that the CPU's general kernel gives.
    const std::vector<Target>& targets(const Variant& variant);

private:
    using DataKey = std::pair<Data, DType>;
    static DataKey key_of(const Variant& variant);

    std::vector<Target> bounds(const Variant& variant);
    std::vector<Target> reference_bits(const Variant& variant);

    const Case& case_;
    std::map<DataKey, std::vector<Array>> values_;
    std::map<DataKey, std::vector<Expected>> expected_;
    std::map<std::tuple<Data, DType, Parameters>, std::vector<HostTensor>> inputs_;
    /// The last key has the outputs' types, since a parameter's gradient has the type that it is stored in.
    std::map<std::tuple<Data, Precision, Mode, std::vector<DType>>, std::vector<Target>> targets_;
};

} // namespace convoy::cases
