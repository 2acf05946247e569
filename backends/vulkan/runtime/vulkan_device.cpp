#include "vulkan/runtime/vulkan_device.hpp"

#include "vulkan/runtime/vulkan_backend.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/readback.hpp>

namespace convoy::vulkan {
namespace {

class VulkanStream final : public Stream {
public:
    explicit VulkanStream(Device& device) : Stream(device.shared_from_this()), gpu_(gpu_of(device)) {}

    static VulkanStream& of(Stream& stream) { return dynamic_cast<VulkanStream&>(stream); }

    void synchronize() override { gpu_.queue.wait(last_); }
    std::unique_ptr<Readback> make_readback(const Tensor& source) override;

    void run(const VulkanPlan& plan, const Arguments& arguments) {
        commands_.clear();
        plan.add_to(commands_, arguments);
        last_ = gpu_.queue.run(commands_);
    }
    void run(const CommandBuffer& recorded) { last_ = gpu_.queue.replay(recorded); }
    Ticket start_download(const Tensor& source, const Block& target) {
        return last_ = gpu_.queue.start_download(gpu_.heap.find(source.data(), target.bytes), target, target.bytes);
    }

private:
    BufferOffset locate(const Buffer& buffer, std::int64_t offset, std::int64_t bytes) const {
        return gpu_.heap.find(static_cast<std::byte*>(buffer.handle()) + offset, bytes);
    }

    void upload(const Buffer& target, std::int64_t offset, const void* source, std::int64_t bytes) override {
        last_ = gpu_.queue.upload(locate(target, offset, bytes), source, bytes);
    }
    void download(const Buffer& source, std::int64_t offset, void* target, std::int64_t bytes) override {
        gpu_.queue.download(locate(source, offset, bytes), target, bytes);
    }
    void fill(const Buffer& target, std::int64_t offset, std::uint8_t byte, std::int64_t bytes) override {
        last_ = gpu_.queue.fill(locate(target, offset, bytes), byte, bytes);
    }

    Gpu& gpu_;
    Commands commands_;
    Ticket last_ = 0;
};

class MappedReadback final : public Readback {
public:
    MappedReadback(VulkanStream& stream, Tensor source)
        : stream_(stream), gpu_(gpu_of(stream.device())), source_(std::move(source)),
          block_(gpu_.hardware, source_.desc().span_bytes(), Block::Side::host) {}
    ~MappedReadback() override { gpu_.queue.drain(); }
    MappedReadback(const MappedReadback&) = delete;
    MappedReadback& operator=(const MappedReadback&) = delete;

    void start() override { ticket_ = stream_.start_download(source_, block_); }
    const void* wait() override {
        gpu_.queue.wait(ticket_);
        return block_.mapped;
    }

private:
    VulkanStream& stream_;
    Gpu& gpu_;
    Tensor source_;
    Block block_;
    Ticket ticket_ = 0;
};

std::unique_ptr<Readback> VulkanStream::make_readback(const Tensor& source) {
    return std::make_unique<MappedReadback>(*this, source);
}

class RecordedCommands final : public Recording {
public:
    RecordedCommands(Device& device, std::vector<Call> calls, const Commands& commands)
        : Recording(device.shared_from_this(), std::move(calls)), gpu_(gpu_of(device)),
          parameters_(gpu_.hardware, gpu_.pipelines, commands.bytes()), buffer_(gpu_.hardware) {
        commands.write_dispatches(buffer_.begin(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT), parameters_.block,
                                  gpu_.pipelines.layout(), parameters_.set);
        buffer_.end();
        gpu_.queue.store_parameters(commands, parameters_.block);
    }
    ~RecordedCommands() override { gpu_.queue.drain(); }
    RecordedCommands(const RecordedCommands&) = delete;
    RecordedCommands& operator=(const RecordedCommands&) = delete;

    void execute(Stream& stream) const override { VulkanStream::of(stream).run(buffer_); }

private:
    Gpu& gpu_;
    ParameterBlock parameters_;
    CommandBuffer buffer_;
};

class VulkanDevice final : public Device {
public:
    VulkanDevice(int index, std::shared_ptr<Gpu> gpu)
        : Device(text("vulkan:", index), kernel_table()), gpu_(std::move(gpu)) {}

    Gpu& gpu() const { return *gpu_; }

    std::string description() const override {
        const VkPhysicalDeviceProperties& properties = gpu_->hardware.properties;
        return text(&properties.deviceName[0], ", Vulkan ", VK_API_VERSION_MAJOR(properties.apiVersion), '.',
                    VK_API_VERSION_MINOR(properties.apiVersion),
                    gpu_->hardware.matrices ? ", cooperative matrices" : "");
    }

    std::int64_t pixel_alignment() const override { return 16; }

    // Vulkan reports no clock and no bandwidth, so these follow from the count of compute units, with what the kernels
    // reach on one.
    Speed speed(const Op& /*op*/, Descs /*inputs*/, DType dtype, bool /*allow_tf32*/) const override {
        const Hardware& hardware = gpu_->hardware;
        if (hardware.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) {
            return {};
        }
        const bool has_tiles = size_of(dtype) == 2; // Whose sparse calls need no list, but compute whole tiles.
        return {.flops_per_second =
                    hardware.compute_units * (dtype == DType::float16 && hardware.matrices ? 1e12 : 0.15e12),
                .bytes_per_second = hardware.compute_units * 9e9,
                .call_seconds = 7e-6,
                .sparse_call_seconds = has_tiles ? 12e-6 : 16e-6,
                .sparse_flops_slowdown = has_tiles ? 4.5 : 1.35,
                .sparse_bytes_slowdown = has_tiles ? 4.5 : 1.35};
    }

    std::unique_ptr<Stream> create_stream() override { return std::make_unique<VulkanStream>(*this); }

    std::unique_ptr<Stream> borrow_stream(void* native_handle) override {
        if (native_handle != nullptr) {
            fail(ErrorKind::unsupported, name(), " cannot run on the caller's queue");
        }
        return create_stream();
    }

private:
    std::shared_ptr<void> allocate_memory(std::int64_t bytes) override {
        return {gpu_->heap.allocate(bytes), [gpu = gpu_, bytes](void* address) {
                    if (const std::unique_ptr<Block> unused = gpu->heap.release(address, bytes)) {
                        gpu->queue.drain();
                    }
                }};
    }

    std::shared_ptr<const Recording> make_recording(std::vector<Call> checked_calls) override {
        // A runner records when it is made, so after this none of its frames waits for a compiler.
        request_late_shaders(*gpu_);
        gpu_->pipelines.finish();
        Commands commands;
        for (const Call& call : checked_calls) {
            if (const auto* plan = dynamic_cast<const VulkanPlan*>(call.plan.get())) {
                plan->add_to(commands, call.arguments);
            } else if (call.plan->kernel_name() != "empty") {
                return Device::make_recording(std::move(checked_calls)); // A user's kernel cannot be recorded.
            }
        }
        return std::make_shared<RecordedCommands>(*this, std::move(checked_calls), commands);
    }

    std::shared_ptr<Gpu> gpu_;
};

} // namespace

Gpu& gpu_of(Device& device) { return dynamic_cast<VulkanDevice&>(device).gpu(); }

void VulkanPlan::execute(Stream& stream, const Arguments& arguments) const {
    VulkanStream::of(stream).run(*this, arguments);
}

void VulkanPlan::add_to(Commands& commands, const Arguments& arguments) const {
    const auto use = [&](const Tensor& tensor, bool writes) {
        gpu_.heap.find(tensor.data(), tensor.desc().span_bytes());
        commands.declare({tensor, writes});
    };
    commands.begin_call();
    for (const auto& [tensor, writes] : portable::used_tensors(arguments)) {
        use(tensor, writes);
    }
    if (scratch_bytes() > 0) {
        use(arguments.scratch, true);
        require(number_of(arguments.scratch.data()) % scratch_alignment == 0, op_name(),
                ": the scratch's address is no multiple of ", scratch_alignment);
    }
    write(commands, {*this, arguments}, arguments);
}

std::shared_ptr<Device> open_device(int index) {
    static std::mutex mutex;
    static std::map<int, std::weak_ptr<Gpu>> opened;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<Gpu> gpu = opened[index].lock();
    if (!gpu) {
        try {
            opened[index] = gpu = std::make_shared<Gpu>(index);
        } catch (const Error& error) {
            fail(ErrorKind::unavailable, error.what());
        }
    }
    return std::make_shared<VulkanDevice>(index, std::move(gpu));
}

} // namespace convoy::vulkan
