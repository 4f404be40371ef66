#include "bindings/oom_batch.hpp"

#include <optional>

#include "oom/stream/fingerprint.hpp"

namespace specfast::bindings {
namespace {

using oom::Element;
constexpr Index kMaxPosition = Index{1} << 60;

// Reads arrays as pieces, if the core can use them in place. Uses the raw structures, since a
// list may hold 100,000 short runs.
class PieceReader {
 public:
  explicit PieceReader(Index width) : width_(width) {}

  // `items` is a list or a tuple.
  std::optional<oom::Piece> operator()(py::handle items, Index index) {
    PyObject* const* objects = PySequence_Fast_ITEMS(items.ptr());
    if (index + kLookahead < PySequence_Fast_GET_SIZE(items.ptr()))
      __builtin_prefetch(objects[index + kLookahead]);
    if (Py_TYPE(objects[index]) != api_.PyArray_Type_) return std::nullopt;
    const auto* raw = py::detail::array_proxy(objects[index]);
    if (raw->nd < 1 || raw->nd > 2 || (raw->nd == 2 ? raw->dimensions[1] : 1) != width_)
      return std::nullopt;
    if (raw->descr != dtype_) read_dtype(raw->descr);
    if (!element_ || !(raw->flags & api_.NPY_ARRAY_ALIGNED_)) return std::nullopt;
    return oom::Piece{raw->data,
                      raw->dimensions[0],
                      raw->strides[0] >> shift_,
                      width_ > 1 ? raw->strides[1] >> shift_ : 1,
                      0,
                      *element_};
  }

 private:
  static constexpr Index kLookahead = 16;

  void read_dtype(PyObject* descr) {
    const auto dtype = py::reinterpret_borrow<py::dtype>(dtype_ = descr);
    const char kind = dtype.kind();
    const Index size = dtype.itemsize();
    element_.reset();
    if (dtype.byteorder() == '>' || (size != 1 && size != 2 && size != 4 && size != 8)) return;
    shift_ = __builtin_ctzll(size);
    if (kind == 'i') {
      element_ = static_cast<Element>(static_cast<int>(Element::kI8) + shift_);
    } else if (kind == 'u' && size < 8) {
      element_ = static_cast<Element>(static_cast<int>(Element::kU8) + shift_);
    } else if (kind == 'f' && size >= 4) {
      element_ = size == 4 ? Element::kF32 : Element::kF64;
    }
  }

  const py::detail::npy_api& api_ = py::detail::npy_api::get();
  Index width_;
  // The last one seen, and what it means.
  PyObject* dtype_ = nullptr;
  std::optional<Element> element_;
  int shift_ = 0;
};

bool holds_frames(const oom::Piece& piece) {
  return piece.element == Element::kF32 || piece.element == Element::kF64;
}

HeldBatch make_batch(const py::list& arrays, const std::optional<py::array>& lengths, Index width,
                     Index ordinal, Index first_frame, Index overlap, Index position) {
  require(width > 0, "a batch needs at least one column");
  require(0 <= ordinal && ordinal < kMaxPosition / 8 && 0 <= overlap && 0 <= first_frame &&
              first_frame <= position && position < kMaxPosition,
          "the batch's stream position is invalid");
  HeldBatch batch;
  batch.arrays = py::tuple(arrays);
  batch.width = width;
  batch.start = {ordinal, first_frame, overlap, position};
  batch.pieces.reserve(batch.arrays.size());
  PieceReader read(width);
  for (Index index = 0, size = batch.arrays.size(); index < size; ++index) {
    auto piece = read(batch.arrays, index);
    require(piece.has_value(), "a batch cannot hold one of these arrays");
    require(piece->length < kMaxPosition - batch.rows, "a batch is too long");
    batch.pieces.emplace_back(*piece).offset = batch.rows;
    batch.rows += piece->length;
  }
  if (lengths) {
    require(batch.pieces.size() == 1, "lengths divide a single array");
    const oom::Piece whole = batch.pieces[0];
    Index offset = 0;
    const Index row_bytes = py::detail::array_proxy(batch.arrays[0].ptr())->strides[0];
    batch.pieces.clear();
    batch.pieces.reserve(lengths->size());
    for (const Index length : as_span<const std::int64_t>(*lengths)) {
      require(0 <= length && length <= batch.rows - offset, "lengths do not match the array");
      oom::Piece& piece = batch.pieces.emplace_back(whole);
      piece.data = static_cast<const char*>(whole.data) + offset * row_bytes;
      piece.length = length;
      piece.offset = offset;
      offset += length;
    }
    require(offset == batch.rows, "lengths do not match the array");
  }
  require(overlap <= (batch.pieces.empty() ? 0 : batch.pieces[0].length),
          "a batch's overlap is too long");
  return batch;
}

Index find_borrowable_end(const py::list& items, Index start, bool labels, Index width,
                          Index max_rows, Index max_items) {
  require(start >= 0 && max_items >= 0, "a run cannot start before the list");
  const Index size = items.size();
  PieceReader read(width);
  Index end = start;
  for (; end < size && end - start < max_items; ++end) {
    const auto piece = read(items, end);
    if (!piece || holds_frames(*piece) == labels || piece->length > max_rows) break;
    max_rows -= piece->length;
  }
  return end;
}

template <class T>
py::array copy_to_array(const HeldBatch& batch) {
  py::array_t<T> frames({batch.rows, batch.width});
  T* out = frames.mutable_data();
  {
    py::gil_scoped_release unlocked;
    oom::copy_frames(batch, out);
  }
  return frames;
}

}  // namespace

void register_batch(py::module_ module) {
  py::class_<HeldBatch>(module, "Batch")
      .def(py::init(&make_batch), py::arg("arrays"), py::arg("lengths"), py::arg("width"),
           py::arg("ordinal") = 0, py::arg("first_frame") = 0, py::arg("overlap") = 0,
           py::arg("position") = 0)
      .def_readonly("rows", &HeldBatch::rows)
      .def_readonly("width", &HeldBatch::width)
      .def_property_readonly("arrays", [](const HeldBatch& batch) { return batch.arrays; })
      .def_property_readonly("ordinal", [](const HeldBatch& batch) { return batch.start.ordinal; })
      .def_property_readonly("first_frame",
                             [](const HeldBatch& batch) { return batch.start.first_frame; })
      .def_property_readonly("overlap", [](const HeldBatch& batch) { return batch.start.overlap; })
      .def_property_readonly("position",
                             [](const HeldBatch& batch) { return batch.start.position; })
      .def_property_readonly("stream_position",
                             [](const HeldBatch& batch) {
                               const oom::StreamPosition& start = batch.start;
                               return py::make_tuple(start.ordinal, start.first_frame,
                                                     start.overlap, start.position);
                             })
      .def("get_lengths",
           [](const HeldBatch& batch) {
             py::array_t<std::int64_t> lengths(batch.pieces.size());
             std::int64_t* out = lengths.mutable_data();
             for (const oom::Piece& piece : batch.pieces) *out++ = piece.length;
             return lengths;
           })
      .def("copy_frames",
           [](const HeldBatch& batch) {
             const bool single = std::all_of(
                 batch.pieces.begin(), batch.pieces.end(),
                 [](const oom::Piece& piece) { return piece.element == Element::kF32; });
             return single ? copy_to_array<float>(batch) : copy_to_array<double>(batch);
           })
      .def("find_nonfinite_row", [](const HeldBatch& batch, int n_threads) {
        py::gil_scoped_release unlocked;
        return oom::find_nonfinite_row(batch, n_threads);
      });
  module.attr("FINGERPRINT_SLOTS") = oom::kFingerprintSlots;
  module.def("add_fingerprint", [](const HeldBatch& batch, const py::array& array) {
    const auto sums = as_span<double>(array);
    require(sums.size / batch.width == oom::kFingerprintSlots + 1, "sums has the wrong size");
    py::gil_scoped_release unlocked;
    return oom::add_fingerprint(batch, sums.data);
  });
  module.def("find_borrowable_end", find_borrowable_end);
}

}  // namespace specfast::bindings
