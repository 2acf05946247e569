#include "import/darknet/reader.hpp"

#include "graph/budget.hpp"
#include "import/darknet/heads.hpp"
#include "import/darknet/weights.hpp"

#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net::darknet {
namespace {

constexpr std::int64_t max_side = 1 << 16;
constexpr std::int64_t max_channels = 1 << 20;
constexpr std::int64_t max_window = 1 << 10;
constexpr std::size_t max_sources = 256;
constexpr std::int64_t max_batch = 1 << 12;
constexpr std::int64_t max_image_elements = std::int64_t{1} << 31;
constexpr std::int64_t max_table_entries = budget(1 << 24);
constexpr std::size_t max_steps = 1 << 17;

/// What a layer hands to those after it.
struct Output {
    Value value; ///< Unset for a head.
    /// Input columns for each of its own, had every stride divided evenly.
    double step = 1;
    Moments moments;
    Filters filters; ///< For `share_index`.
};

/// The largest stride of any layer against the input. It needs no shapes, so it sees past a layer that does not fit.
double largest_stride(std::span<const Section> sections) {
    std::vector<double> strides; // Zero after a global layer, whose size does not follow the input's.
    double largest = 1;
    for (const Section& section : sections) {
        const std::string& kind = section.kind();
        double stride = strides.empty() ? 1 : strides.back();
        if (kind == "route" || kind == "scale_channels") {
            for (const std::int64_t given :
                 section.integers(kind == "route" ? "layers" : "from", -max_extent, max_extent)) {
                const std::int64_t index = given < 0 ? std::ssize(strides) + given : given;
                stride = index >= 0 && index < std::ssize(strides) && strides[index] > 0 ? strides[index] : stride;
            }
        } else if (kind == "avgpool" || kind == "connected") {
            stride = 0;
        } else if (kind == "upsample") {
            stride /= double(section.integer("stride", 2, 1, max_window));
        } else {
            stride *= double(section.integer("stride_x", section.integer("stride", 1, 1, max_window), 1, max_window));
        }
        largest = std::max(largest, strides.emplace_back(stride));
    }
    return largest;
}

class Reader {
public:
    Reader(const Section& net, const LoadOptions& options) : random_(options.random_weights_seed.value_or(0)) {
        const auto side = [&](const char* key, std::int64_t chosen, std::int64_t most) {
            require(chosen >= 0 && chosen <= most, "the ", key, " is ", chosen, " but must be from 1 to ", most);
            if (chosen == 0 && !net.has(key)) {
                net.refuse(key, "has no ", key);
            }
            return chosen > 0 ? chosen : net.integer(key, 0, 1, most);
        };
        require(options.batch >= 1 && options.batch <= max_batch, "the batch is ", options.batch,
                " but must be from 1 to ", max_batch);
        model_.input = {.width = side("width", options.width, max_side),
                        .height = side("height", options.height, max_side),
                        .channels = side("channels", 0, max_channels),
                        .fit = net.flag("letter_box") ? Fit::letterbox : Fit::stretch};
        if (options.width > 0 || options.height > 0) {
            misfit_ = ErrorKind::invalid_argument;
        }
        section_ = &net;
        const Shape shape = {options.batch, model_.input.channels, model_.input.height, model_.input.width};
        check_size(shape);
        input_.value = graph_.input("input", shape);
    }

    Model read(std::span<const Section> sections, WeightsFile* weights) {
        sections_ = sections;
        weights_ = weights;
        for (const Section& section : sections) {
            section_ = &section;
            name_ = text(section.kind() == "convolutional" ? "conv" : section.kind(), '_', layers_.size());
            // Faults of the file are `bad_file`. What is left is a shape that does not fit, which the input's size
            // decides.
            try {
                layers_.push_back(read_layer());
            } catch (const Error& error) {
                if (error.kind() != ErrorKind::invalid_argument) {
                    throw;
                }
                fail(misfit_, section.where(), "cannot take an input of ", model_.input.width, 'x', model_.input.height,
                     ": ", error.what());
            }
            if (layers_.back().value) {
                check_size(shape(layers_.back()));
            }
            if (graph_.nodes().size() > max_steps) {
                section.refuse("", "takes the model past the limit of ", max_steps, " steps");
            }
        }
        if (model_.heads.empty()) {
            graph_.output("output", previous().value);
        }
        return std::move(model_);
    }

private:
    Output read_layer() {
        static const std::map<std::string, Output (Reader::*)()> readers = {
            {"convolutional", &Reader::convolutional},
            {"connected", &Reader::connected},
            {"maxpool", &Reader::windowed_pool},
            {"local_avgpool", &Reader::windowed_pool},
            {"avgpool", &Reader::global_pool},
            {"route", &Reader::route},
            {"shortcut", &Reader::shortcut},
            {"reorg", &Reader::reorg},
            {"reorg3d", &Reader::reorg},
            {"upsample", &Reader::upsample},
            {"sam", &Reader::gate},
            {"scale_channels", &Reader::gate},
            {"crop", &Reader::crop},
            {"softmax", &Reader::softmax},
            {"yolo", &Reader::head},
            {"Gaussian_yolo", &Reader::head},
            {"region", &Reader::head},
            {"dropout", &Reader::pass_through},
            {"cost", &Reader::pass_through},
            {"empty", &Reader::pass_through},
        };
        return (this->*readers.at(section_->kind()))();
    }

    Output convolutional() {
        const Section& section = *section_;
        const std::int64_t channels = shape(previous())[1];
        const std::int64_t filters = section.integer("filters", 1, 1, max_channels);
        const std::int64_t groups = section.integer("groups", 1, 1, max_channels);
        const std::int64_t size = section.integer("size", 1, 1, max_window);
        const std::int64_t dilation = size == 1 ? 1 : section.integer("dilation", 1, 1, max_window);
        const std::int64_t padding = section.flag("pad") ? size / 2 : section.integer("padding", 0, 0, max_window);
        if (channels % groups != 0 || filters % groups != 0) {
            section.refuse("groups", groups, " groups do not divide ", channels, " channels and ", filters, " filters");
        }
        if (dilation > 1 && 2 * padding != size - 1) {
            section.refuse("dilation", "dilation needs an odd size and pad=1; with any other padding Darknet's output "
                                       "size does not fit its window");
        }
        return filtered({filters, channels / groups, size, size},
                        {.stride = strides(), .padding = padding * dilation, .dilation = dilation, .groups = groups});
    }

    Output connected() {
        Shape weight = shape(previous());
        weight[0] = section_->integer("output", 1, 1, max_channels);
        return filtered(weight, {});
    }

    Output filtered(const Shape& weight, Conv2dOptions options) {
        const Output& input = previous();
        options.activation = section_->activation("logistic");
        const Conv2d conv(options);
        const TensorDesc descs[] = {TensorDesc::contiguous(DType::float32, shape(input)),
                                    TensorDesc::contiguous(DType::float32, weight)};
        check_size(conv.outputs(descs)[0].shape);

        const bool normalised = section_->flag("batch_normalize") || section_->flag("cbn");
        Filters filters;
        if (section_->has("share_index")) {
            filters = earlier_layers("share_index")[0]->filters;
            if (!filters.weight || filters.weight.shape() != weight || filters.normalised != normalised) {
                section_->refuse("share_index", "shares the weights of a layer that has none of its shape");
            }
        } else if (weights_ != nullptr && !section_->flag("dontload")) {
            filters = weights_->read(*section_, layers_.size(), weight, normalised);
        } else {
            filters = random_.draw(*section_, weight, conv.window(descs), options.activation, input.moments);
            filters.normalised = normalised;
        }
        return {graph_.conv2d(name_, input.value, filters.weight, filters.bias, options),
                input.step * double(options.stride.width), RandomWeights::moments_after(options.activation), filters};
    }

    Output windowed_pool() {
        const std::int64_t size =
            section_->integer("size", section_->integer("stride", 1, 1, max_window), 1, max_window);
        const std::int64_t padding = section_->integer("padding", size - 1, 0, 2 * size - 2);
        const std::int64_t before = padding / 2;
        const bool maximum = section_->kind() == "maxpool";
        const Pool2dOptions options{.kind = maximum ? PoolKind::max : PoolKind::average,
                                    .kernel_size = size,
                                    .stride = strides(),
                                    .padding = {before, before, padding - before, padding - before}};
        const Output& input = previous();
        return {graph_.pool2d(name_, input.value, options), input.step * double(options.stride.width),
                maximum ? input.moments.plus(input.moments, 0.2) : input.moments};
    }

    Output global_pool() {
        const Output& input = previous();
        const Shape image = shape(input);
        const Pool2dOptions options{.kind = PoolKind::average, .kernel_size = {image[2], image[3]}, .stride = 1};
        return {graph_.pool2d(name_, input.value, options), input.step * double(image[3]), input.moments};
    }

    Output route() {
        const std::int64_t groups = section_->integer("groups", 1, 1, max_channels);
        const std::int64_t group = section_->integer("group_id", 0, 0, groups - 1);
        const std::vector<const Output*> sources = earlier_layers("layers");
        std::vector<Value> parts;
        Moments moments{0, 0};
        double total = 0;
        for (const Output* source : sources) {
            const std::int64_t channels = shape(*source)[1];
            if (channels % groups != 0) {
                section_->refuse("groups", groups, " groups do not divide ", channels, " channels");
            }
            if (!same_size(*source, *sources[0])) {
                refuse_mismatch(*sources[0], *source);
            }
            parts.push_back(
                graph_.slice(name_ + "/group", source->value, 1, channels / groups * group, channels / groups));
            moments.mean += source->moments.mean * double(channels);
            moments.square += source->moments.square * double(channels);
            total += double(channels);
        }
        return {graph_.concat(name_, parts), sources[0]->step, {moments.mean / total, moments.square / total}};
    }

    Output shortcut() {
        Output sum{previous().value, previous().step, previous().moments};
        const std::int64_t channels = shape(sum)[1];
        for (const Output* source : earlier_layers("from")) {
            const std::int64_t common = std::min(channels, shape(*source)[1]);
            const auto first_channels = [&](Value value) {
                return graph_.slice(name_ + "/common", value, 1, 0, common);
            };
            const Value addend = first_channels(resized_for_shortcut(*source, sum));
            const Value added = graph_.binary(name_, BinaryKind::add, first_channels(sum.value), addend);
            const Value rest = graph_.slice(name_ + "/rest", sum.value, 1, common, channels - common);
            sum.value = graph_.concat(name_ + "/join", {added, rest});
            sum.moments = sum.moments.plus(source->moments, double(common) / double(channels));
        }
        return activated(sum);
    }

    /// Of two sizes, the larger takes part at every n-th pixel. That is only right where the layers' strides differ;
    /// otherwise the sizes differ because the input does not divide evenly.
    Value resized_for_shortcut(const Output& source, const Output& sum) {
        if (same_size(source, sum)) {
            return source.value;
        }
        const Shape from = shape(source);
        const Shape to = shape(sum);
        const bool shrinks = from[3] > to[3];
        const Shape& large = shrinks ? from : to;
        const Shape& small = shrinks ? to : from;
        const std::int64_t ratio = large[3] / small[3];
        if (source.step == sum.step || large[2] != ratio * small[2] || large[3] != ratio * small[3]) {
            refuse_mismatch(sum, source);
        }
        count_table(to[2] + to[3]);
        const auto sampling = [&](std::size_t axis) {
            AxisSampling result =
                shrinks ? AxisSampling::range(from[axis], 0, to[axis], ratio) : AxisSampling::repeat(from[axis], ratio);
            for (std::int64_t index = 0; !shrinks && index < to[axis]; ++index) {
                result.indices[index] = index % ratio == 0 ? result.indices[index] : AxisSampling::outside;
            }
            return result;
        };
        return graph_.apply(name_ + "/resize", Resample2d({sampling(2), sampling(3)}), {source.value});
    }

    Output reorg() {
        const Output& input = previous();
        const Shape image = shape(input);
        const std::int64_t block = section_->integer("stride", 1, 1, max_window);
        if (image[2] % block != 0 || image[3] % block != 0) {
            fail(ErrorKind::invalid_argument, "blocks of ", block, " do not tile ", image[3], 'x', image[2],
                 size_advice());
        }
        const Shape result = {image[0], image[1] * block * block, image[2] / block, image[3] / block};
        check_size(result);
        Output output{.step = input.step * double(block), .moments = input.moments};
        if (section_->kind() == "reorg3d") {
            count_table(result[1]);
            output.value = graph_.apply(name_, Shuffle2d::space_to_depth(image[1], block), {input.value});
            return output;
        }
        // YOLOv2 reads the planes' memory as if it held fewer and larger planes, which moves values far across the
        // image.
        if (image[1] % (block * block) != 0) {
            section_->refuse("stride", "needs a multiple of ", block * block, " channels, not ", image[1]);
        }
        const Value cells = graph_.reshape(name_ + "/cells", input.value,
                                           {image[0], image[1] / (block * block), image[2], block, image[3], block});
        output.value = graph_.reshape(name_, graph_.transpose(name_ + "/order", cells, {0, 3, 5, 1, 2, 4}), result);
        return output;
    }

    Output upsample() {
        const Output& input = previous();
        const std::int64_t factor = section_->integer("stride", 2, 1, max_window);
        const Shape image = shape(input);
        check_size({image[0], image[1], image[2] * factor, image[3] * factor});
        count_table((image[2] + image[3]) * factor);
        const Value scaled = affine(input.value, section_->number("scale", 1), 0);
        return {graph_.upsample2d(name_, scaled, factor), input.step / double(factor), input.moments};
    }

    /// [sam] and [scale_channels] multiply the previous layer by an earlier one.
    Output gate() {
        const Output& factor = previous();
        const Output& source = *earlier_layers("from")[0];
        Shape needed = shape(source);
        if (section_->kind() == "scale_channels") {
            needed = section_->flag("scale_wh") ? Shape{needed[0], 1, needed[2], needed[3]}
                                                : Shape{needed[0], needed[1], 1, 1};
        }
        require(shape(factor) == needed, "the layer before it is ", to_string(shape(factor)), " and must be ",
                to_string(needed));
        return activated({graph_.binary(name_, BinaryKind::multiply, source.value, factor.value),
                          source.step,
                          {source.moments.mean * factor.moments.mean, source.moments.square * factor.moments.square}});
    }

    Output crop() {
        const Output& input = previous();
        const Shape image = shape(input);
        const auto centred = [&](const char* key, std::int64_t size) {
            const std::int64_t kept = section_->integer(key, 1, 1, max_side);
            require(kept <= size, key, " is ", kept, ", and the image has ", size);
            count_table(kept);
            return AxisSampling::range(size, (size - kept) / 2, kept);
        };
        const Value cropped = graph_.apply(
            name_, Resample2d({centred("crop_height", image[2]), centred("crop_width", image[3])}), {input.value});
        return {section_->flag("noadjust") ? cropped : affine(cropped, 2, -1), input.step, input.moments};
    }

    Output softmax() {
        const Output& input = previous();
        const Shape image = shape(input);
        const std::int64_t count = image[1] * image[2] * image[3];
        const std::int64_t groups = section_->integer("groups", 1, 1, count);
        const double temperature = section_->number("temperature", 1);
        if (count % groups != 0) {
            section_->refuse("groups", groups, " groups do not divide ", count, " values");
        }
        if (temperature <= 0) {
            section_->refuse("temperature", "the temperature must be above zero");
        }
        const Value rows = graph_.reshape(name_ + "/groups", affine(input.value, 1 / temperature, 0),
                                          {image[0], groups, count / groups});
        const Value result = graph_.apply(name_, Softmax({.axis = 2}), {rows});
        return {graph_.reshape(name_ + "/image", result, image), input.step, input.moments};
    }

    Output head() {
        add_head(model_, *section_, name_, previous().value);
        return {};
    }

    Output pass_through() {
        const Output& input = layers_.empty() ? input_ : layers_.back();
        return {input.value, input.step, input.moments};
    }

    Value affine(Value value, double gain, float shift) {
        const Activation function(ActivationKind::affine, static_cast<float>(gain), shift);
        return gain == 1 && shift == 0 ? value : graph_.activate(name_ + "/scale", value, function);
    }

    Output activated(Output output) {
        output.value = graph_.activate(name_ + "/activation", output.value, section_->activation("linear"));
        return output;
    }

    Size2d strides() const {
        const std::int64_t stride = section_->integer("stride", 1, 1, max_window);
        return {section_->integer("stride_y", stride, 1, max_window),
                section_->integer("stride_x", stride, 1, max_window)};
    }

    const Output& readable(const Output& output, const std::string& key) const {
        if (!output.value) {
            section_->refuse(key, "reads the output of a detection head, which is not supported");
        }
        return output;
    }

    const Output& previous() const { return layers_.empty() ? input_ : readable(layers_.back(), ""); }

    std::vector<const Output*> earlier_layers(const std::string& key) const {
        if (!section_->has(key)) {
            section_->refuse(key, "has no '", key, "'");
        }
        std::vector<const Output*> found;
        for (const std::int64_t given : section_->integers(key, -max_extent, max_extent)) {
            const std::int64_t index = given < 0 ? std::ssize(layers_) + given : given;
            if (index < 0 || index >= std::ssize(layers_)) {
                section_->refuse(key, "is layer ", layers_.size(), ", and ", given, " names no layer before it");
            }
            found.push_back(&readable(layers_[index], key));
        }
        if (found.size() > (key == "layers" || section_->kind() == "shortcut" ? max_sources : 1)) {
            section_->refuse(key, key, " names too many layers");
        }
        return found;
    }

    Shape shape(const Output& output) const { return graph_.shape(output.value); }

    bool same_size(const Output& a, const Output& b) const {
        return shape(a)[2] == shape(b)[2] && shape(a)[3] == shape(b)[3];
    }

    void check_size(const Shape& image) const {
        if (image[1] > max_channels || std::max(image[2], image[3]) > max_side ||
            image[1] * image[2] * image[3] > max_image_elements) {
            section_->refuse("", "makes ", image[1], " channels of ", image[3], 'x', image[2], "; the limits are ",
                             max_channels, " channels, ", max_side, " pixels a side and ", max_image_elements,
                             " values");
        }
    }

    /// Layers that move values list the source of each row and column, or of each channel.
    void count_table(std::int64_t entries) {
        if (table_entries_ += entries; table_entries_ > max_table_entries) {
            section_->refuse("", "takes the model past the limit of ", max_table_entries,
                             " rows, columns and channels that are moved");
        }
    }

    std::string size_advice() const {
        const double stride = largest_stride(sections_);
        const bool divides = std::fmod(model_.input.width, stride) == 0 && std::fmod(model_.input.height, stride) == 0;
        return divides ? "" : text("; try a multiple of ", stride);
    }

    [[noreturn]] void refuse_mismatch(const Output& a, const Output& b) const {
        fail(ErrorKind::invalid_argument, "it meets layers of ", shape(a)[3], 'x', shape(a)[2], " and ", shape(b)[3],
             'x', shape(b)[2], size_advice());
    }

    Model model_;
    Graph& graph_ = model_.graph;
    RandomWeights random_;
    WeightsFile* weights_ = nullptr;
    /// A shape that does not fit is the file's fault, unless the caller chose the size.
    ErrorKind misfit_ = ErrorKind::bad_file;
    std::int64_t table_entries_ = 0;
    Output input_;
    std::vector<Output> layers_;
    std::span<const Section> sections_;
    const Section* section_ = nullptr; ///< The one being read,
    std::string name_;                 ///< and its layer's name.
};

} // namespace

Model read_model(const std::string& cfg_path, const LoadOptions& options) {
    const std::vector<Section> sections = read_cfg(cfg_path);
    Reader reader(sections[0], options);
    const std::span<const Section> layers = std::span(sections).subspan(1);
    if (options.random_weights_seed) {
        return reader.read(layers, nullptr);
    }
    WeightsFile weights(options.weights.empty() ? default_weights_path(cfg_path) : options.weights);
    Model model = reader.read(layers, &weights);
    weights.finish();
    model.weights_hash = weights.hash();
    return model;
}

} // namespace convoy::net::darknet
