#include "ops/harness/answers.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <cmath>

namespace convoy::cases {
namespace {

/// Both factors may be cut to ten bits of fraction.
constexpr double tf32_product_error = 0x1p-9 + 0x1p-20;

template <class Map, class Make> const auto& remembered(Map& known, const typename Map::key_type& key, Make make) {
    const auto found = known.find(key);
    return found != known.end() ? found->second : known.emplace(key, make()).first->second;
}

Array draw(const CaseInput& input, const Variant& variant, Random& random) {
    Array array{input.shape, std::vector<double>(element_count(input.shape))};
    const DType dtype = variant.value_type(input);
    for (double& value : array.values) {
        value = rounded(dtype, input.fill(random, variant.data != Data::reals));
    }
    if (variant.data == Data::specials && !array.values.empty()) {
        for (const double special : input.specials) {
            array.values[random.next() % array.values.size()] = special;
        }
    }
    return array;
}

std::vector<Target> unbounded(const std::vector<Placement>& outputs) {
    std::vector<Target> all;
    for (const TensorDesc& output : descs_of(outputs)) {
        const auto count = static_cast<std::size_t>(output.elements());
        all.push_back({output.shape, output.dtype, std::vector(count, -infinity), std::vector(count, infinity)});
    }
    return all;
}

} // namespace

bool Target::accepts(std::size_t index, double value) const {
    return bitwise || std::isnan(low[index]) ? same_bits(value, low[index])
                                             : low[index] <= value && value <= high[index];
}

std::string Target::describe(std::size_t index) const {
    return low[index] < high[index] ? text(digits(low[index]), " to ", digits(high[index])) : digits(low[index]);
}

void Target::check(std::size_t index, double value, Findings& findings) const {
    if (accepts(index, value)) {
        return;
    }
    findings.count(fault_of(value, dtype), shape, static_cast<std::int64_t>(index),
                   [&] { return text("is ", digits(value), ", not ", describe(index)); });
}

Answers::DataKey Answers::key_of(const Variant& variant) {
    // Whole numbers are the same in every type.
    return {variant.data, variant.data == Data::reals ? dtype_of(variant.precision) : DType::float32};
}

const std::vector<Array>& Answers::values(const Variant& variant) {
    return remembered(values_, key_of(variant), [&] {
        Random random(case_.name);
        std::vector<Array> arrays;
        for (const CaseInput& input : case_.inputs) {
            arrays.push_back(draw(input, variant, random));
        }
        return arrays;
    });
}

const std::vector<HostTensor>& Answers::inputs(const Variant& variant) {
    const DType dtype = dtype_of(variant.precision);
    return remembered(inputs_, {variant.data, dtype, variant.parameters}, [&] {
        std::vector<HostTensor> tensors;
        for (const auto& [desc, offset] : variant.place_inputs(case_)) {
            const CaseInput& input = case_.inputs[tensors.size()];
            // A float32 weight for 16-bit images is moved a little, and the op must round it back.
            const bool nudged = input.role == Role::weight && size_of(variant.value_type(input)) < size_of(desc.dtype);
            const std::vector<double>& source = values(variant)[tensors.size()].values;
            const HostTensor& tensor = tensors.emplace_back(desc.dtype, desc.shape);
            for (std::int64_t index = 0; index < std::ssize(source); ++index) {
                tensor.set(index, source[index] * (nudged ? 1 + 0x1p-13 : 1));
            }
        }
        return tensors;
    });
}

Problem Answers::problem(const Variant& variant) {
    Problem made{*case_.op,
                 descs_of(variant.place_inputs(case_)),
                 {},
                 descs_of(variant.place_outputs(case_)),
                 variant.options()};
    for (std::size_t input = 0; input < case_.inputs.size(); ++input) {
        made.constants.push_back(variant.is_constant(case_.inputs[input]) ? inputs(variant)[input] : HostTensor());
    }
    return made;
}

const std::vector<Target>& Answers::targets(const Variant& variant) {
    std::vector<DType> types;
    for (const Placement& output : variant.place_outputs(case_)) {
        types.push_back(output.desc.dtype);
    }
    return remembered(targets_, {variant.data, variant.precision, variant.mode, types},
                      [&] { return variant.mode == Mode::exact ? reference_bits(variant) : bounds(variant); });
}

std::vector<Target> Answers::bounds(const Variant& variant) {
    if (!case_.oracle) {
        return unbounded(variant.place_outputs(case_));
    }
    const std::vector<Expected>& expected = remembered(
        expected_, key_of(variant), [&] { return case_.oracle(values(variant), variant.data != Data::reals); });
    const std::vector<Placement> outputs = variant.place_outputs(case_);
    require(outputs.size() == expected.size(), "the op has ", outputs.size(), " outputs, the oracle ", expected.size());
    // An op on 8-bit pictures computes in float32 whatever the variant.
    const bool in_double = variant.precision == Precision::f64 && case_.inputs[0].dtype != DType::uint8;
    const double accumulator = epsilon_of(in_double ? DType::float64 : DType::float32);
    const double product = variant.precision == Precision::tf32 ? tf32_product_error : 0;
    const double storage = epsilon_of(dtype_of(variant.precision));

    std::vector<Target> all;
    for (const auto& [shape, elements] : expected) {
        const TensorDesc& output = outputs[all.size()].desc;
        require(output.shape == shape, "the op gives ", output, ", the oracle ", to_string(shape));
        Target& target = all.emplace_back(Target{shape, output.dtype});
        for (const Estimate& element : elements) {
            const double error =
                element.accumulation * accumulator + element.factors * product + element.intermediates * storage;
            // Rounding keeps order, so rounding both ends allows for the output's format and for nothing more.
            const double bound = std::isfinite(error) && std::isfinite(element.value) ? error : 0;
            target.low.push_back(rounded(output.dtype, element.value - bound));
            target.high.push_back(rounded(output.dtype, element.value + bound));
        }
    }
    return all;
}

std::vector<Target> Answers::reference_bits(const Variant& variant) {
    static const std::shared_ptr<Device> cpu = open_device("cpu");
    const bool in_float32 =
        variant.parameters == Parameters::float32_constants || variant.parameters == Parameters::float32_operands;
    const Variant plain{variant.precision,
                        Mode::exact,
                        false,
                        variant.data,
                        Layout::nchw,
                        Layout::nchw,
                        in_float32 ? Parameters::float32_operands : Parameters::operands};
    Arguments arguments;
    std::vector<Operand> operands;
    for (const HostTensor& input : inputs(plain)) {
        arguments.inputs.push_back(cpu->upload(input));
        operands.emplace_back(input.desc());
    }
    const std::vector<TensorDesc> outputs = descs_of(plain.place_outputs(case_));
    for (const TensorDesc& output : outputs) {
        arguments.outputs.push_back(cpu->zeros(output));
    }
    const auto plan = cpu->plan(*case_.op, operands, outputs, plain.options(), "general");
    arguments.scratch = cpu->empty(TensorDesc::contiguous(DType::uint8, {plan->scratch_bytes()}));
    const auto stream = cpu->create_stream();
    stream->enqueue(*plan, arguments);

    std::vector<Target> all = bounds(variant);
    Findings findings;
    for (std::size_t output = 0; output < all.size(); ++output) {
        const HostTensor bits = stream->read(arguments.outputs[output]);
        Target& target = all[output];
        for (std::size_t index = 0; index < target.low.size(); ++index) {
            const double value = bits.get(static_cast<std::int64_t>(index));
            if (case_.oracle) {
                target.check(index, value, findings);
            }
            target.low[index] = target.high[index] = value;
        }
        target.bitwise = true;
    }
    require(findings.empty(), "the CPU's general kernel and the oracle disagree in ", plain.name(), findings.report());
    return all;
}

} // namespace convoy::cases
