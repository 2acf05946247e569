// Prints the objects in each frame of a video, recomputing only what changed:
//   ffmpeg -i street.mp4 -s 768x576 -f rawvideo -pix_fmt rgb24 - | detect model.cfg 768 576

#include <convoy/backends/backends.hpp>
#include <convoy/net/runner.hpp>

#include <cstdio>

int main(int argc, char** argv) try {
    if (argc != 4) {
        throw std::invalid_argument("usage: detect MODEL WIDTH HEIGHT <FRAMES");
    }
    const std::int64_t width = std::stol(argv[2]), height = std::stol(argv[3]);
    // A Darknet model takes any size. An ONNX export keeps its own, if it has one, and the frames are resized to it.
    const convoy::Model model =
        convoy::load_model(argv[1], std::string_view(argv[1]).ends_with(".cfg")
                                        ? convoy::LoadOptions{.width = width, .height = height}
                                        : convoy::LoadOptions{.open_width = width, .open_height = height});
    convoy::Runner runner(convoy::Network(convoy::open_device(), model), {.keep = convoy::default_keep(model)});
    convoy::Detector detector(runner);

    std::vector<std::uint8_t> pixels(3 * width * height);
    for (int frame = 0; std::fread(pixels.data(), pixels.size(), 1, stdin) == 1; ++frame) {
        runner.stream(0).write_picture(convoy::RgbView{pixels.data(), width, height});
        runner.run();
        for (const convoy::Detection& found : detector.detect(runner.queue())) {
            const convoy::Box box = convoy::to_source(found.box, model.input, width, height);
            const std::string label =
                model.class_names.empty() ? std::to_string(found.class_index) : model.class_names[found.class_index];
            std::printf("frame %d: class %s, score %.2f, box %.0f %.0f %.0f %.0f\n", frame, label.c_str(), found.score,
                        box.left, box.top, box.right, box.bottom);
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
