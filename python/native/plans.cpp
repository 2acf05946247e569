#include "arrays.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace convoy::python {
namespace {

/// The function in DLPack's exchange table that describes a tensor, much sooner than exporting it would. It is null if
/// `capsule` holds no such table.
DLPackDLTensorFromPyObjectNoSync view_function(nb::handle capsule) {
    constexpr const char* name = "dlpack_exchange_api";
    if (PyCapsule_IsValid(capsule.ptr(), name) == 0) {
        return nullptr;
    }
    const auto* table = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
    return table->header.version.major == DLPACK_MAJOR_VERSION ? table->dltensor_from_py_object_no_sync : nullptr;
}

DLTensor view_of(const Array& array) {
    const nb::dlpack::dtype dtype = array.dtype();
    return {const_cast<void*>(array.data()),
            {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
            static_cast<std::int32_t>(array.ndim()),
            {dtype.code, dtype.bits, dtype.lanes},
            const_cast<std::int64_t*>(array.shape_ptr()),
            const_cast<std::int64_t*>(array.stride_ptr())};
}

/// An op's plans, by its operands' shapes, strides, types and devices. The framework allocates what a run needs.
class Plans {
public:
    Plans(const Op& op, bool exact, bool allow_tf32, nb::handle exchange_api)
        : op_(op), options_{.mode = exact ? Mode::exact : Mode::fast, .allow_tf32 = allow_tf32},
          quick_view_(view_function(exchange_api)) {}

    /// `scratch_maker(bytes)` gives a function that allocates so many.
    void add(const nb::sequence& operands, Device& device, const std::vector<TensorDesc>& inputs,
             const std::vector<TensorDesc>& outputs, std::vector<nb::object> new_outputs, nb::handle scratch_maker) {
        std::string key;
        for (const nb::handle operand : operands) {
            address_of(operand, &key);
        }
        auto plan = device.plan(op_, {inputs.begin(), inputs.end()}, outputs, options_);
        nb::object new_scratch = scratch_maker(plan->scratch_bytes() + scratch_alignment);
        entries_[key] = std::make_shared<Entry>(
            Entry{std::move(plan), inputs, outputs, std::move(new_outputs), std::move(new_scratch)});
    }

    /// The outputs, or None when no plan fits the operands. `captured` says that the stream is recording a graph.
    nb::object run(const nb::sequence& operands, std::uintptr_t stream, bool captured, bool keeps_scratch) {
        std::string key;
        key.reserve(512);
        std::vector<void*> addresses;
        addresses.reserve(8);
        for (const nb::handle operand : operands) {
            addresses.push_back(address_of(operand, &key));
        }
        const auto found = entries_.find(key);
        if (found == entries_.end()) {
            return nb::none();
        }
        const std::shared_ptr<Entry> entry = found->second; // Another thread may clear the table.
        if (captured) {
            keep_for_good(entry->plan);
        } else if (entries_.size() > most_entries) {
            entries_.clear();
        }
        Device& device = entry->plan->device();
        const auto place = [&](Tensor& tensor, void* address, const TensorDesc& desc) {
            if (!tensor || tensor.data() != address) {
                tensor = Tensor(device.borrow(address, desc.span_bytes()), desc);
            }
        };

        Arguments arguments = std::exchange(entry->last_arguments, {});
        arguments.inputs.resize(entry->inputs.size());
        arguments.outputs.resize(entry->outputs.size());
        for (std::size_t index = 0; index < entry->inputs.size(); ++index) {
            place(arguments.inputs[index], addresses.at(index), entry->inputs[index]);
        }
        nb::list outputs;
        for (std::size_t index = 0; index < entry->outputs.size(); ++index) {
            const nb::object output = entry->new_outputs.at(index)();
            outputs.append(output);
            place(arguments.outputs[index], address_of(output), entry->outputs[index]);
        }
        const std::int64_t bytes = entry->plan->scratch_bytes();
        keeps_scratch = keeps_scratch && !captured && bytes > 0 && bytes <= most_kept_bytes;
        Scratch scratch;
        if (bytes > 0) {
            // Taken out while it is in use, since another thread may enqueue on the same stream.
            scratch = scratch_for(*entry, stream, keeps_scratch ? std::exchange(kept_scratch_, {}) : Scratch());
            place(arguments.scratch, scratch.start, entry->scratch);
        }
        {
            const nb::gil_scoped_release unlocked;
            void* handle = reinterpret_cast<void*>(stream); // NOLINT(performance-no-int-to-ptr)
            device.borrow_stream(handle)->enqueue(*entry->plan, arguments);
        }
        entry->last_arguments = std::move(arguments);
        if (keeps_scratch) {
            std::swap(kept_scratch_, scratch); // Freeing a tensor lets other threads run, so that comes last.
        }
        return outputs;
    }

private:
    static constexpr std::size_t most_entries = 1024;
    /// Enough for packed weights. Allocating it costs half as much as a launch.
    static constexpr std::int64_t most_kept_bytes = 2 << 20;

    struct Scratch {
        nb::object owner;
        const Device* device = nullptr;
        std::uintptr_t stream = 0;
        std::int64_t bytes = 0;
        void* start = nullptr;
    };

    struct Entry {
        std::shared_ptr<const Plan> plan;
        std::vector<TensorDesc> inputs, outputs;
        std::vector<nb::object> new_outputs;
        nb::object new_scratch;
        TensorDesc scratch = TensorDesc::contiguous(DType::uint8, {plan->scratch_bytes()});
        /// They own nothing. Weights stay where they are, and a caching allocator repeats its addresses.
        Arguments last_arguments;
    };

    /// `spare` if it will do, and otherwise a new one.
    Scratch scratch_for(const Entry& entry, std::uintptr_t stream, Scratch spare) const {
        const Device* device = &entry.plan->device();
        const std::int64_t bytes = entry.plan->scratch_bytes();
        if (spare.device == device && spare.stream == stream && spare.bytes >= bytes) {
            return spare;
        }
        Scratch scratch{entry.new_scratch(), device, stream, bytes};
        scratch.start = address_of(scratch.owner);
        std::size_t room = bytes + scratch_alignment;
        std::align(scratch_alignment, bytes, scratch.start, room);
        return scratch;
    }

    /// A graph reads the plan's tables at every replay, and does not tell when it is gone.
    static void keep_for_good(const std::shared_ptr<const Plan>& plan) {
        static auto* const kept = new std::unordered_set<std::shared_ptr<const Plan>>;
        kept->insert(plan);
    }

    /// Also appends the tensor's device, type, shape and strides to `key`.
    void* address_of(nb::handle tensor, std::string* key = nullptr) const {
        DLTensor view{};
        Array array;
        if (quick_view_ == nullptr) {
            array = nb::cast<Array>(tensor.attr("detach")(), false);
            view = view_of(array);
        } else if (quick_view_(tensor.ptr(), &view) != 0) {
            throw nb::python_error();
        }
        if (key != nullptr) {
            const auto append = [&](const auto* values, std::size_t count) {
                key->append(reinterpret_cast<const char*>(values), count * sizeof(*values));
            };
            append(&view.device, 1);
            append(&view.dtype, 1);
            append(&view.ndim, 1);
            append(view.shape, view.ndim);
            append(view.strides, view.ndim);
        }
        return static_cast<std::byte*>(view.data) + view.byte_offset;
    }

    const Op& op_;
    PlanOptions options_;
    DLPackDLTensorFromPyObjectNoSync quick_view_;
    std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
    Scratch kept_scratch_;
};

} // namespace

void bind_plans(nb::module_& module) {
    nb::class_<Plans>(module, "Plans")
        .def(nb::init<const Op&, bool, bool, nb::handle>(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::keep_alive<1, 2>())
        .def("add", &Plans::add)
        .def("run", &Plans::run);
}

} // namespace convoy::python
