#pragma once

#include <convoy/net/network.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace convoy {

/// What counts as a change from one frame to the next.
struct ChangeRule {
    /// An input pixel changed when a channel moved by more than this many 255ths of the input's range.
    float level = 0;
    /// Changed input pixels grow to squares of this radius.
    std::int64_t radius = 0;
    /// A layer publishes a pixel when a channel moved by more than this share of the layer's root mean square.
    float layer_threshold = 0;

    /// Gives the dense result.
    static constexpr ChangeRule lossless() { return {}; }
    static constexpr ChangeRule automatic() { return {.level = 16, .radius = 3, .layer_threshold = 0.25F}; }
};

struct RunnerOptions {
    /// Unset, every frame is computed in full.
    std::optional<ChangeRule> changes;
    /// Gives each layer of a dense run memory of its own, for `read_layer`.
    bool keep_layers = false;
};

/// The order of a frame's axes on the host.
enum class Layout { nchw, nhwc };

struct LayerStatistics {
    Layer layer;
    std::string kernel;
    double share = 1;   ///< Of its pixels, how many were recomputed.
    double seconds = 0; ///< The mean over the frames of `run_timed`.
};

struct Statistics {
    std::int64_t frames = 0;
    double work_share = 1; ///< The layers' shares, weighted by their flops.
    std::vector<LayerStatistics> layers;
};

/// One stream of frames through a network, with its own memory and its own queue on the device. Use it from one thread
/// at a time.
class Runner {
public:
    explicit Runner(const Network& network, const RunnerOptions& options = {});
    Runner(const Network& network, const ChangeRule& rule) : Runner(network, RunnerOptions{.changes = rule}) {}
    Runner(Runner&&) noexcept;
    Runner& operator=(Runner&&) noexcept;
    ~Runner();

    const Network& network() const;

    /// Sets an input for the runs that follow: float32, [N, C, H, W] or [N, H, W, C]. The second is the quicker.
    void upload(const HostTensor& frame, Layout layout = Layout::nchw, std::size_t input = 0);
    /// Starts one frame on the uploaded inputs. It allocates nothing and does not wait.
    void run();
    /// The same, waiting for each layer so as to time it.
    void run_timed();
    void synchronize();
    /// Waits, and gives the graph's outputs as contiguous float32, in new memory.
    std::vector<HostTensor> outputs();
    /// Uploads a frame, runs it, and gives the outputs.
    std::vector<HostTensor> infer(const HostTensor& frame, Layout layout = Layout::nchw);

    /// Forgets earlier frames, so that what follows is as on a new runner. Statistics go on.
    void reset();

    /// Since the runner was made, or since `clear_statistics`. Waits.
    Statistics statistics();
    void clear_statistics();

    /// The output of `network().layers()[layer]` as float32. A dense runner needs `keep_layers`.
    HostTensor read_layer(std::size_t layer);
    /// [N, H, W] of uint8: 1 where the last frame's input pixel counted as changed. All ones on a dense runner.
    HostTensor changed_pixels(std::size_t input = 0);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace convoy
