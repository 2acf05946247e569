#include "ops/table/drawn_cases.hpp"

#include "ops/table/deform_case.hpp"
#include "ops/table/involution_case.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>

namespace convoy::cases {
namespace {

using Index = std::int64_t;

struct Axis {
    Index taps, stride, dilation, before, after, size;

    Index output() const { return (size + before + after - (taps - 1) * dilation - 1) / stride + 1; }
};

class Drawer {
public:
    Drawer(std::string_view seed, DrawnSize size) : random_(seed), large_(size == DrawnSize::large) {}

    std::vector<Case> round() {
        // The fastest kernels take only what real networks have, which free draws seldom hit.
        tidy_ = random_.chance(0.4);
        const Index hidden_channels = random_.integer(1, random_.pick<Index>({20, 70}));
        const Conv2dGradients of_conv{random_.next() | 1U, wanted(), wanted()};
        const DeformConv2dGradients of_deform = some<DeformConv2dGradients, 3>();
        const DeformAggregateGradients of_aggregate = some<DeformAggregateGradients, 2>();
        const Involution2dGradients of_involution = some<Involution2dGradients, 2>();
        return {conv_case(joined_conv()),
                conv_backward_case(joined_conv(), of_conv),
                deform_case(deform()),
                deform_backward_case(deform(), of_deform),
                aggregate_case(aggregate()),
                aggregate_backward_case(aggregate(), of_aggregate),
                involution_case(involution()),
                fused_involution_case(involution(), hidden_channels),
                involution_backward_case(involution(), of_involution)};
    }

private:
    bool wanted() { return random_.chance(0.8); }

    /// Flags for an op's gradients, of which the `Required` first are those of inputs that it always has.
    template <class Gradients, int Required> Gradients some() {
        const Index chosen = random_.chance(0.6) ? -1 : random_.integer(1, (1 << Required) - 1);
        return {(chosen & 1) != 0, (chosen & 2) != 0, Required > 2 ? (chosen & 4) != 0 : wanted()};
    }

    Axis axis() {
        const Index longest =
            large_ ? random_.pick<Index>({9, 40, 70, 150, 700}) : random_.pick<Index>({2, 10, 24, 70});
        Axis drawn{random_.pick<Index>({1, 2, 3, 3, 3, 3, 4, 5, 7, 9, 13}),
                   random_.pick<Index>({1, 1, 1, 1, 1, 2, 2, 3, 5}),
                   random_.pick<Index>({1, 1, 1, 1, 2, 3, 4}),
                   random_.pick<Index>({0, 0, 1, 1, 2, 3, 11}),
                   random_.pick<Index>({0, 0, 1, 1, 2, 3, 11}),
                   random_.integer(1, longest)};
        if (tidy_) {
            drawn.taps = std::min<Index>(drawn.taps, random_.pick<Index>({3, 3, 7}));
            drawn.stride = drawn.stride == 2 ? 2 : 1;
            drawn.dilation = 1;
        }
        drawn.size = std::max(drawn.size, (drawn.taps - 1) * drawn.dilation + 1 - drawn.before - drawn.after);
        return drawn;
    }

    /// A layer of one image whose channels are `parts` equal parts, with `filters` products for each sample.
    ConvLayer layer(Index parts, Index filters) {
        for (;;) {
            const Axis rows = axis();
            const Axis columns = axis();
            const Index channels = parts * (tidy_ ? random_.pick<Index>({16, 32, 64, 64, 64, 128, 192})
                                                  : random_.pick<Index>({1, 3, 4, 8, 8, 12, 16, 17, 24, 32, 48, 64}));
            const Index batch = random_.pick<Index>({1, 1, 2, 3, 5, large_ ? 37 : 1});
            const Index inputs = batch * channels * rows.size * columns.size;
            const Index samples = batch * channels * rows.output() * columns.output() * rows.taps * columns.taps;
            const Index work = std::max(inputs, samples) * (filters + 4);
            if (large_ ? work > 10'000'000 && work <= 600'000'000 && inputs <= 4'000'000 && samples <= 30'000'000
                       : work <= 1'500'000) {
                return {{channels},
                        filters,
                        {rows.size, columns.size},
                        {rows.taps, columns.taps},
                        batch,
                        {rows.stride, columns.stride},
                        Padding2d(rows.before, columns.before, rows.after, columns.after),
                        {rows.dilation, columns.dilation},
                        1,
                        random_.chance(0.5)};
            }
        }
    }

    /// With groups, and perhaps an activation.
    ConvLayer conv(Index parts) {
        const Index groups = random_.pick<Index>({1, 1, 1, 2, 3});
        const Index filters = random_.pick<Index>({1, 2, 5, 8, 17, 32, 70, large_ ? 136 : 1, large_ ? 264 : 1});
        ConvLayer drawn = layer(parts % groups == 0 ? parts : parts * groups, filters);
        drawn.groups = groups;
        drawn.filters *= groups;
        drawn.activation = random_.chance(0.3) ? ActivationKind::relu : Activation();
        return drawn;
    }

    ConvLayer joined_conv() {
        ConvLayer drawn = conv(1);
        while (drawn.channels.back() > 1 && random_.chance(0.6)) {
            const Index part = random_.integer(1, drawn.channels.back() - 1);
            drawn.channels.back() -= part;
            drawn.channels.push_back(part);
        }
        return drawn;
    }

    DeformLayer deform() {
        const Index offset_groups = random_.pick<Index>({1, 1, 1, 2, 3});
        return {conv(offset_groups), offset_groups, random_.chance(0.7), random_.chance(0.2)};
    }

    AggregateLayer aggregate() {
        const Index groups = random_.integer(1, 5);
        const ConvLayer plain = layer(groups, 1);
        const Index taps = plain.kernel.height * plain.kernel.width;
        return {groups,
                plain.channels[0] / groups,
                plain.size,
                static_cast<Packing>(random_.integer(0, 2)),
                plain.batch,
                plain.kernel,
                plain.stride,
                plain.padding,
                plain.dilation,
                random_.pick<float>({1, 1, 2, 0.5F}),
                random_.chance(0.3) && taps % 2 == 1 && taps > 1,
                random_.chance(0.2)};
    }

    InvolutionLayer involution() {
        const Index groups = random_.integer(1, 6);
        const ConvLayer plain = layer(groups, 1);
        return {{plain.batch, plain.channels[0], plain.size.height, plain.size.width},
                groups,
                plain.kernel,
                plain.stride,
                plain.padding,
                plain.dilation,
                plain.bias,
                random_.chance(0.3)};
    }

    Random random_;
    bool large_;
    bool tidy_ = false;
};

} // namespace

void for_each_drawn_case(DrawnSize size, int rounds, const std::function<void(const Case&)>& check) {
    using Clock = std::chrono::steady_clock;
    const char* seed = std::getenv("CONVOY_TEST_SEED");
    const char* seconds = std::getenv("CONVOY_TEST_SECONDS");
    const Clock::time_point end =
        seconds != nullptr ? Clock::now() + std::chrono::seconds(std::atoi(seconds)) : Clock::time_point::max();
    Drawer drawer(seed != nullptr ? seed : "", size);
    for (int round = 0; seconds != nullptr || round < rounds; ++round) {
        for (const Case& tested : drawer.round()) {
            if (Clock::now() >= end) {
                return;
            }
            check(tested);
        }
    }
}

} // namespace convoy::cases
