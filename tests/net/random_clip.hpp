#pragma once

#include "net/frames.hpp"
#include "ops/table/random.hpp"

namespace convoy::testing {

/// What one stream is given before a run. Without inputs it is held.
struct Turn {
    std::vector<HostTensor> inputs;
    bool resets = false;
};

/// Indexed by frame, and then by stream.
using Clip = std::vector<std::vector<Turn>>;

/// A copy with nothing, one pixel, a box or scattered pixels changed, or with all of it moved a little or replaced.
inline HostTensor randomly_changed(const HostTensor& frame, cases::Random& random, bool finite) {
    const Shape& shape = frame.shape();
    HostTensor changed(shape, {frame.floats().begin(), frame.floats().end()});
    const auto change = [&](std::int64_t count, std::int64_t side, bool is_wild = false) {
        for (; count > 0; --count) {
            const Shape at{random.integer(0, shape[0] - 1), random.integer(0, shape[1] - 1),
                           random.integer(0, shape[2] - 1), random.integer(0, shape[3] - 1)};
            const std::int64_t plane = (at[0] * shape[1] + at[1]) * shape[2];
            for (std::int64_t row = at[2]; row < std::min(at[2] + side, shape[2]); ++row) {
                for (std::int64_t column = at[3]; column < std::min(at[3] + side, shape[3]); ++column) {
                    changed.set((plane + row) * shape[3] + column,
                                is_wild ? random.pick<double>({NAN, INFINITY, -1e30}) : random.real(0, 1));
                }
            }
        }
    };
    switch (random.integer(0, 7)) {
    case 0: break;
    case 1: change(1, 1); break;
    case 2: change(1, 1, !finite); break;
    case 3: change(shape[2] * shape[3] / 20 + 2, 1); break;
    case 4:
        for (float& value : changed.floats()) {
            value += static_cast<float>(random.real(-0.01, 0.03));
        }
        break;
    case 5: return random_tensor(shape, random.next() % 1'000'000, 0, 1);
    default: change(3, random.integer(2, 9));
    }
    return changed;
}

/// A few frames for up to three streams, which are now and then held or reset.
inline Clip random_clip(const Graph& graph, cases::Random& random, bool finite) {
    std::vector<std::vector<HostTensor>> latest(random.pick<std::size_t>({1, 1, 2, 3}));
    Clip clip(random.integer(3, 7));
    for (std::vector<Turn>& frame : clip) {
        for (std::vector<HostTensor>& inputs : latest) {
            if (inputs.empty()) {
                for (const Port& input : graph.inputs()) {
                    inputs.push_back(random_tensor(graph.shape(input.value), random.next() % 1'000'000, 0, 1));
                }
            } else if (latest.size() > 1 && random.chance(0.2)) {
                frame.emplace_back();
                continue;
            }
            for (HostTensor& input : inputs) {
                input = randomly_changed(input, random, finite);
            }
            frame.push_back({inputs, random.chance(0.05)});
        }
    }
    return clip;
}

inline void run_frame(Runner& runner, const std::vector<Turn>& frame) {
    for (std::size_t stream = 0; stream < frame.size(); ++stream) {
        if (frame[stream].resets) {
            runner.stream(stream).reset();
        }
        for (std::size_t input = 0; input < frame[stream].inputs.size(); ++input) {
            runner.stream(stream).upload(frame[stream].inputs[input], Layout::nchw, input);
        }
    }
    runner.run();
}

} // namespace convoy::testing
