#pragma once

#include "runtime/inputs/sample_input.hpp"
#include "runtime/stream_state.hpp"

#include <convoy/net/runner.hpp>

namespace convoy::net {

/// Brings the caller's frames into a runner's inputs, converting their type and layout, and notes that in the streams'
/// states. The first input is 8-bit samples from the first picture on, until any stream gets floats.
class InputWriter {
public:
    /// All three must outlive it.
    InputWriter(const Pass& pass, Stream& queue, std::span<StreamState> states);

    // These are `RunnerStream`'s.
    void upload(const HostTensor& frame, Layout layout, std::size_t input, std::int64_t stream);
    void write(const Tensor& frame, std::size_t input, std::int64_t stream);
    void write_picture(const RgbView& picture, std::int64_t stream);
    void write_picture(const YuvView& picture, std::int64_t stream);
    void mark_written(std::size_t input, std::int64_t stream);
    Tensor tensor(std::size_t input, std::int64_t stream) const;
    Tensor values(std::size_t input, std::int64_t stream);

    /// Throws unless `copy_in` can take the frame.
    void check_frame(const Tensor& frame, std::size_t input) const;
    /// Only enqueues the copy.
    void copy_in(const Tensor& frame, std::size_t input, std::int64_t stream);

    /// Gives all streams' first input one form. The result is null if that is floats.
    const SampleInput* unify_form();

private:
    struct Calls {
        std::map<std::size_t, Call> copies; ///< By input.
        std::optional<Preprocessor> preprocessor;
        Call sample_copy, normalising;
    };

    template <class View> void preprocess(const View& picture, std::int64_t stream);
    void write_samples(const Tensor& frame, std::int64_t stream);
    void note_input(std::size_t input, std::int64_t stream, bool is_samples);
    SampleInput& samples();

    const Pass& pass_;
    Stream& queue_;
    std::span<StreamState> states_;
    bool takes_samples_;
    bool has_had_floats_ = false;
    std::optional<SampleInput> samples_; ///< From the first picture on.
    std::vector<Calls> calls_;           ///< For each stream.
    /// For each input that is not packed float32: where an upload lands, and the call that converts it.
    std::vector<Call> conversions_;
    std::vector<float> interleaved_;
};

} // namespace convoy::net
