// tensor[...]: ints, slices, None and `...` make views; what is left goes to index and index_put_.
#include "ops/framework/basic.h"

namespace tt {
namespace {

bool is_basic(PyObject* item) { return PySlice_Check(item) || item == Py_None || item == Py_Ellipsis; }

// A short list that holds more than ints is read as a tuple, as NumPy once did.
bool stands_for_tuple(PyObject* key) {
  if (!PyList_Check(key) || items_of(key).size() >= 32) return false;
  return std::any_of(items_of(key).begin(), items_of(key).end(),
                     [](PyObject* item) { return is_basic(item) || PySequence_Check(item); });
}

// The item itself, or the tensor that a list or an array stands for.
Object read_item(PyObject* item) {
  if (PyLong_Check(item) || is_basic(item) || is_tensor(item)) return Object::borrow(item);
  if (accepts({Kind::Int}, item)) return Object::take(PyNumber_Index(item));
  require<IndexError>(
      (PySequence_Check(item) && !PyUnicode_Check(item)) || std::string_view(type_name(item)).starts_with("numpy.bool"),
      "an index must be an int, a slice, None, ... or a tensor or sequence of ints or bools, got ", type_name(item));
  const Scoped<bool> on_cpu(thread_state().factories_on_meta, false);
  const Tensor tensor = call("tensor", Object::borrow(item));
  return (tensor.dtype() == DType::Bool || tensor.dtype() == DType::UInt8 ? tensor : to(tensor, DType::Int64))
      .or_none();
}

bool is_mask(const Tensor& index) { return index.dtype() == DType::Bool || index.dtype() == DType::UInt8; }

int64_t dims_taken(PyObject* item) {
  if (is_tensor(item)) return is_mask(as_tensor(item)) ? as_tensor(item).dim() : 1;
  return item != Py_None && item != Py_Ellipsis && !PyBool_Check(item);
}

struct Subscript {
  Tensor view;
  TensorList indices;

  Subscript(const Tensor& input, PyObject* key) : view(input) {
    SmallVector<Object, 6> items;
    if (PyTuple_Check(key) || stands_for_tuple(key)) {
      const Object tuple = Object::take(PySequence_Tuple(key));
      for (PyObject* item : items_of(tuple.ptr())) items.push_back(read_item(item));
    } else {
      items.push_back(read_item(key));
    }
    int64_t spare = input.dim();
    for (const Object& item : items) spare -= dims_taken(item.ptr());
    require<IndexError>(spare >= 0, "too many indices for a tensor of shape ", input.sizes());
    for (const Object& item : items) {
      if (item.ptr() == Py_Ellipsis)
        dim_ += std::exchange(spare, 0);
      else
        apply(item.ptr());
    }
  }

 private:
  void apply(PyObject* item) {
    if (item == Py_None) {
      view = unsqueeze(view, dim_++);
    } else if (PyBool_Check(item)) {
      add_flag(item == Py_True);
    } else if (PyLong_Check(item)) {
      const Py_ssize_t position = PyNumber_AsSsize_t(item, PyExc_IndexError);
      if (position == -1 && PyErr_Occurred()) throw PythonError();
      view = select(view, dim_, position);
    } else if (PySlice_Check(item)) {
      Py_ssize_t start, stop, step;
      check_status(PySlice_Unpack(item, &start, &stop, &step));
      if (start != 0 || stop < view.sizes()[dim_] || step != 1) view = slice(view, dim_, start, stop, step);
      ++dim_;
    } else if (const Tensor index = as_tensor(item);
               index.dim() > 0 || is_inexact(index.dtype()) || (index->traits & (kHollow | kMeta) && !is_mask(index))) {
      add_index(index);
    } else if (is_mask(index)) {
      add_flag(tt::item(index).to<bool>());
    } else {
      view = select(view, dim_, tt::item(index).to<int64_t>());
    }
  }

  // True adds a dimension of 1, and False one of 0.
  void add_flag(bool flag) {
    view = unsqueeze(view, dim_);
    add_index(zeros({flag}, DType::Int64));
  }

  void add_index(const Tensor& index) {
    indices.resize(indices.size() + dim_ - covered_);
    indices.push_back(index);
    covered_ = dim_ += is_mask(index) ? index.dim() : 1;
  }

  int64_t dim_ = 0, covered_ = 0;
};

Tensor get_item(const Tensor& input, const Object& key) {
  const Subscript subscript(input, key.ptr());
  if (!subscript.indices.empty()) return index(subscript.view, subscript.indices);
  if (!subscript.view.is(input)) return subscript.view;
  return PySlice_Check(key.ptr()) ? slice(input, 0, 0, input.sizes()[0]) : alias(input);
}

void set_item(const Tensor& input, const Object& key, const Operand& given) {
  Tensor value = given;
  if (value->is_number) value = full({}, item(value), input.dtype());
  // Leading dimensions of 1 do not count against the destination's rank.
  while (value.dim() > 0 && value.sizes()[0] == 1) value = squeeze(value, 0);
  const Subscript subscript(input, key.ptr());
  // A lone element is read before anything is written, so it may be one of the destination's.
  const bool is_own = value->storage.is(input->storage) && !value.is_meta();
  if (!subscript.indices.empty())
    index_put_(subscript.view, subscript.indices, is_own && value.dim() == 0 ? clone(value) : value);
  else if (value.dim() == 0 && (is_own || !subscript.view.is_contiguous()))
    call("fill_", subscript.view, value);
  else
    copy_(subscript.view, value);
}

const Family family([] {
  def("__getitem__(input, index)", get_item, kMethod | kAnyTensor).kind("composite");
  def("__setitem__(input, index, value)", set_item, kMethod | kAnyTensor).kind("composite");
});

}  // namespace
}  // namespace tt
