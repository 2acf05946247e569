#pragma once

#include "cli/input/input.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace convoy::cli {

/// A frame that is on the device, and preprocessed.
struct StagedFrame {
    /// It has its inputs only when they were asked for.
    Frame frame;
    /// Of its picture. Zero for a tensor.
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::vector<Tensor> tensors;
};

/// A thread for each input, which decodes, uploads and preprocesses a few frames ahead on a queue of its own. Inputs
/// are known by their indices. One thread calls all of this.
class Feeds {
public:
    struct Choices {
        bool keeps_inputs = false;
        /// A live input replaces a frame that is still waiting, and does not wait itself.
        bool latest = false;
    };

    /// What to do next: end some inputs, or else run a frame of some.
    struct Batch {
        struct Ending {
            std::size_t input;
            std::exception_ptr failure; ///< Null at its proper end.
        };
        std::vector<Ending> endings;
        std::vector<std::pair<std::size_t, StagedFrame>> frames;
    };

    Feeds(const Network& network, std::span<Input> inputs, Choices choices);
    ~Feeds();
    Feeds(const Feeds&) = delete;
    Feeds& operator=(const Feeds&) = delete;

    /// The thread owns the input until its ending is given. It does nothing for one that has been started.
    void start(std::size_t input);
    /// Waits for each of these that is a file, so that files advance in step whatever the timing, and takes the live
    /// ones as they are. The batch is empty when that has not come about in a short while.
    Batch next_batch(std::span<const std::size_t> inputs);
    /// Takes back a frame's tensors, once the device is done with them.
    void recycle(std::vector<Tensor> tensors);

private:
    struct Feed {
        bool live = false;
        std::deque<StagedFrame> ready;
        bool ended = false;
        std::exception_ptr failure;
        std::condition_variable_any has_room;
        std::jthread thread; ///< Last, so that it ends first.
    };

    void read(Input& input, Feed& feed, const std::stop_token& stop);
    std::vector<Tensor> take_tensors(const Frame& frame);

    const Network& network_;
    std::span<Input> inputs_;
    Choices choices_;
    std::vector<TensorDesc> descs_;
    bool takes_samples_ = network_.takes_samples();

    std::mutex mutex_;
    std::condition_variable arrived_;
    std::vector<std::vector<Tensor>> spare_;
    std::vector<Feed> feeds_;
};

} // namespace convoy::cli
