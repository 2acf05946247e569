#include "cli/input/feeds.hpp"

#include "video/io.hpp"

#include <algorithm>

namespace convoy::cli {
namespace {

constexpr std::size_t frames_ahead = 2;

} // namespace

Feeds::Feeds(const Network& network, std::span<Input> inputs, Choices choices)
    : network_(network), inputs_(inputs), choices_(choices), feeds_(inputs.size()) {
    const Graph& graph = network.model().graph;
    for (const Port& port : graph.inputs()) {
        const Shape& shape = graph.shape(port.value);
        descs_.push_back(shape.size() == 4 ? TensorDesc::channels_last(DType::float32, shape)
                                           : TensorDesc::contiguous(DType::float32, shape));
    }
}

Feeds::~Feeds() {
    // All are asked before any is waited for.
    for (Feed& feed : feeds_) {
        feed.thread.request_stop();
    }
}

void Feeds::start(std::size_t input) {
    Feed& feed = feeds_[input];
    if (feed.thread.joinable()) {
        return;
    }
    feed.live = inputs_[input].info().live;
    feed.thread = std::jthread([this, input, &feed](const std::stop_token& stop) {
        video::stop_thread_on(stop);
        std::exception_ptr failure;
        try {
            read(inputs_[input], feed, stop);
        } catch (...) {
            failure = std::current_exception();
        }
        inputs_[input].close();
        const std::scoped_lock lock(mutex_);
        feed.ended = true;
        feed.failure = std::move(failure);
        arrived_.notify_one();
    });
}

void Feeds::read(Input& input, Feed& feed, const std::stop_token& stop) {
    const std::unique_ptr<Stream> queue = network_.device().create_stream();
    FrameLoader loader(network_.model());
    while (std::optional<Frame> frame = input.next()) {
        // A URL that states its length is a file.
        const bool replaces = choices_.latest && feed.live && input.info().frames == 0;
        if (std::unique_lock lock(mutex_);
            !feed.has_room.wait(lock, stop, [&] { return replaces || feed.ready.size() < frames_ahead; })) {
            return;
        }
        StagedFrame staged{.frame = std::move(*frame)};
        staged.tensors = take_tensors(staged.frame);
        loader.load(staged.frame, *queue, staged.tensors);
        if (const auto& picture = staged.frame.inputs.front().picture) {
            staged.width = picture->width;
            staged.height = picture->height;
        }
        if (!choices_.keeps_inputs) {
            staged.frame.inputs.clear();
        }
        queue->synchronize();

        const std::scoped_lock lock(mutex_);
        if (replaces && !feed.ready.empty()) {
            spare_.push_back(std::move(feed.ready.front().tensors));
            feed.ready.pop_front();
        }
        feed.ready.push_back(std::move(staged));
        arrived_.notify_one();
    }
}

std::vector<Tensor> Feeds::take_tensors(const Frame& frame) {
    const auto& picture = frame.inputs.front().picture;
    const bool as_samples =
        takes_samples_ && picture && stays_in_8_bits(network_.model().input, picture->width, picture->height);
    std::vector<Tensor> tensors(descs_.size());
    if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
        tensors = std::move(spare_.back());
        spare_.pop_back();
    }
    for (std::size_t input = 0; input < tensors.size(); ++input) {
        TensorDesc desc = descs_[input];
        desc.dtype = input == 0 && as_samples ? DType::uint8 : desc.dtype;
        if (!tensors[input] || tensors[input].dtype() != desc.dtype) {
            tensors[input] = network_.device().empty(desc);
        }
    }
    return tensors;
}

void Feeds::recycle(std::vector<Tensor> tensors) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(tensors));
}

Feeds::Batch Feeds::next_batch(std::span<const std::size_t> inputs) {
    const auto has_arrived = [&](std::size_t input) { return feeds_[input].ended || !feeds_[input].ready.empty(); };
    const auto is_ready = [&](std::size_t input) { return feeds_[input].live || has_arrived(input); };
    Batch batch;
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, std::chrono::milliseconds(video::wait_milliseconds), [&] {
            return std::ranges::all_of(inputs, is_ready) && std::ranges::any_of(inputs, has_arrived);
        })) {
        return batch;
    }
    for (const std::size_t input : inputs) {
        if (feeds_[input].ended && feeds_[input].ready.empty()) {
            batch.endings.push_back({input, feeds_[input].failure});
            feeds_[input].thread.join(); // It has let go of the lock for the last time.
        }
    }
    for (const std::size_t input : inputs) {
        if (Feed& feed = feeds_[input]; batch.endings.empty() && !feed.ready.empty()) {
            batch.frames.emplace_back(input, std::move(feed.ready.front()));
            feed.ready.pop_front();
            feed.has_room.notify_one();
        }
    }
    return batch;
}

} // namespace convoy::cli
