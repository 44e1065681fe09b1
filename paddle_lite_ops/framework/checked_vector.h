#pragma once

#include <cstddef>
#include <initializer_list>
#include <ostream>
#include <utility>
#include <vector>

#include "math/base/error.h"

namespace plo::detail {

// A std::vector that throws a ValueError for a position that it does not have. Shapes and the lists
// in slots are these, as their lengths are the caller's choice and an op may forget to check them.
// So are list attributes, with kIsAttr.
template <typename T, bool kIsAttr = false>
class CheckedVector : public std::vector<T> {
  using Base = std::vector<T>;
  using Position = typename Base::const_iterator;

 public:
  using Base::Base;
  CheckedVector() = default;
  CheckedVector& operator=(Base items)
    requires kIsAttr
  {
    Base::operator=(std::move(items));
    return *this;
  }
  CheckedVector& operator=(std::initializer_list<T> items) {
    Base::operator=(items);
    return *this;
  }
  explicit(kIsAttr) CheckedVector(Base items) : Base(std::move(items)) {}

  T& operator[](size_t index) { return Base::operator[](Checked(index)); }
  const T& operator[](size_t index) const { return Base::operator[](Checked(index)); }
  T& at(size_t index) { return (*this)[index]; }
  const T& at(size_t index) const { return (*this)[index]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[this->size() - 1]; }
  const T& back() const { return (*this)[this->size() - 1]; }

  void pop_back() { erase(this->cbegin() + static_cast<ptrdiff_t>(Checked(this->size() - 1))); }

  auto erase(Position at) {
    Checked(at - this->cbegin());
    return Base::erase(at);
  }
  auto erase(Position first, Position last) {
    if (first > last) Fail(first - this->cbegin());
    return Base::erase(Boundary(first), Boundary(last));
  }

  auto insert(Position at, const T& item) { return Base::insert(Boundary(at), item); }
  auto insert(Position at, std::initializer_list<T> items) {
    return Base::insert(Boundary(at), items);
  }
  // A count and an item, or two iterators.
  template <typename A, typename B>
  auto insert(Position at, const A& first, const B& second) {
    return Base::insert(Boundary(at), first, second);
  }

 private:
  size_t Checked(size_t index) const {
    if (index >= this->size()) Fail(static_cast<ptrdiff_t>(index));
    return index;
  }

  Position Boundary(Position at) const {
    if (at != this->cend()) Checked(at - this->cbegin());
    return at;
  }

  [[noreturn, gnu::cold]] void Fail(ptrdiff_t index) const {
    // Sizes can be printed; tensors and variables cannot.
    if constexpr (kIsAttr) {
      throw Error(ErrorKind::kValue,
                  "the op asked for entry {} of the attribute [{}], which has {}", index,
                  Join(*this), this->size());
    } else if constexpr (requires(std::ostream& out, const T& item) { out << item; }) {
      throw Error(ErrorKind::kValue, "the op asked for axis {} of the shape [{}], which has {} {}",
                  index, Join(*this), this->size(), this->size() == 1 ? "axis" : "axes");
    } else {
      throw Error(ErrorKind::kValue, "the op asked for tensor {} of a slot that holds {}", index,
                  this->size());
    }
  }
};

template <typename T, bool kIsAttr>
std::ostream& operator<<(std::ostream& out, const CheckedVector<T, kIsAttr>& items) {
  return out << '[' << Join(items) << ']';
}

}  // namespace plo::detail
