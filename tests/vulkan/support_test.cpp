// Makes the table in docs/vulkan.md by planning every case of the table of cases.

#include "ops/table/variant.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

namespace convoy::cases {
namespace {

constexpr const char* page = "docs/vulkan.md";
constexpr std::string_view heading = "| Op | float32 | float16 | bfloat16 | Sparse | float64 | Exact |\n"
                                     "|---|---|---|---|---|---|---|\n";

struct Tally {
    int asked = 0, accepted = 0;

    const char* verdict() const { return asked == 0 ? "" : accepted == asked ? "yes" : accepted == 0 ? "no" : "some"; }
};

using Row = std::array<Tally, 6>;

void count(Tally& tally, const Case& tested, Variant variant) {
    variant.input_layout = variant.output_layout = Layout::mixed;
    variant.parameters = Parameters::laid_out_operands;
    const std::vector<TensorDesc> inputs = descs_of(variant.place_inputs(tested));
    const std::vector<TensorDesc> outputs = descs_of(variant.place_outputs(tested));
    int doubles = 0;
    for (const auto* tensors : {&inputs, &outputs}) {
        for (const TensorDesc& tensor : *tensors) {
            doubles += tensor.dtype == DType::float64 ? 1 : 0;
        }
    }
    // A case may fix some types, and then it belongs to another column.
    if ((variant.sparse && !tested.reads) || (doubles > 0) != (variant.precision == Precision::f64)) {
        return;
    }
    try {
        const auto plan =
            testing::test_device()->plan(*tested.op, {inputs.begin(), inputs.end()}, outputs, variant.options());
        if (plan->kernel_name() == "empty") {
            return;
        }
        ++tally.accepted;
    } catch (const Error& error) {
        CHECK_MESSAGE(error.kind() == ErrorKind::unsupported, std::string(error.what()));
    }
    ++tally.asked;
}

std::string support_table() {
    using enum Precision;
    const std::array<Variant, 6> variants = {
        {{f32}, {f16}, {bf16}, {f32, Mode::fast, true}, {f64}, {f32, Mode::exact}}};
    std::map<std::string, Row> rows;
    for (const Family& family : families()) {
        for (const Case& tested : family.cases()) {
            Row& row = rows[std::string(tested.op->name())];
            for (std::size_t column = 0; column < variants.size(); ++column) {
                count(row[column], tested, variants[column]);
            }
        }
    }
    std::string table(heading);
    for (const auto& [op, row] : rows) {
        table += text("| `", op, "` |");
        for (const Tally& tally : row) {
            table += text(' ', tally.verdict(), tally.asked > 0 ? " |" : "|");
        }
        table += '\n';
    }
    return table;
}

TEST_CASE("the documented support is what the table of cases finds") {
    std::ostringstream content;
    content << std::ifstream(page).rdbuf();
    std::string document = content.str();
    const std::size_t start = document.find(heading);
    REQUIRE(start != std::string::npos);
    const std::size_t length = document.find("\n\n", start) + 1 - start;
    const std::string table = support_table();
    if (std::getenv("CONVOY_UPDATE_DOCS") != nullptr) {
        CHECK((std::ofstream(page) << document.replace(start, length, table)).good());
    } else {
        CHECK_MESSAGE(document.substr(start, length) == table, "CONVOY_UPDATE_DOCS=1 rewrites it");
    }
}

} // namespace
} // namespace convoy::cases
