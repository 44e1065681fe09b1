#include "paddle_lite_ops/framework/dim.h"

#include <cmath>
#include <ostream>
#include <unordered_map>

namespace plo {

struct Dim::Node {
  Kind kind;
  std::string name;
  Dim left, right;
  int depth;
};

namespace {

using Kind = Dim::Kind;

// Beyond this an expression becomes a plain unknown, which bounds every recursion over one.
constexpr int kMaxDepth = 2000;

int64_t Calculate(Kind kind, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  if (kind == Kind::kAdd) overflow = __builtin_add_overflow(a, b, &result);
  if (kind == Kind::kSubtract) overflow = __builtin_sub_overflow(a, b, &result);
  if (kind == Kind::kMultiply) overflow = __builtin_mul_overflow(a, b, &result);
  if (kind == Kind::kFloorDiv) {
    PLO_ENFORCE(b != 0, "a size of {} was divided by zero", a);
    if (b == -1) return Calculate(Kind::kSubtract, 0, a);
    result = FloorDiv(a, b);
  }
  if (kind == Kind::kMin) result = Min(a, b);
  if (kind == Kind::kMax) result = Max(a, b);
  PLO_ENFORCE(!overflow, "size arithmetic on {} and {} overflows 64 bits", a, b);
  return result;
}

}  // namespace

int64_t Dim::Floor(double value) {
  PLO_ENFORCE(std::abs(value) < 0x1p63, "a size must fit in 64 bits, got {}", value);
  return static_cast<int64_t>(std::floor(value));
}

Dim Dim::Unknown(std::string name) {
  Dim dim;
  dim.node_ = std::make_shared<Node>(Node{Kind::kUnknown, std::move(name), {}, {}, 1});
  return dim;
}

Dim Dim::Apply(Kind kind, const Dim& left, const Dim& right) {
  if (left.known() && right.known()) return Calculate(kind, left.value_, right.value_);
  // Folding constants makes a size-preserving op return its input's very expression.
  const bool commutes = kind != Kind::kSubtract && kind != Kind::kFloorDiv;
  if (left.known() && commutes) return Apply(kind, right, left);
  if (right.known()) {
    const int64_t constant = right.value_;
    if (kind == Kind::kSubtract) return left + Calculate(kind, 0, constant);
    if (kind == Kind::kAdd && constant == 0) return left;
    if (kind == Kind::kAdd && left.kind() == kind && left.right().known()) {
      return left.left() + (left.right() + right);
    }
    if ((kind == Kind::kMultiply || kind == Kind::kFloorDiv) && constant == 1) return left;
    if (kind == Kind::kMultiply && constant == 0) return 0;
  }
  const int depth = std::max(left.depth(), right.depth()) + 1;
  if (depth > kMaxDepth) return Unknown("(an expression too deep to keep)");
  Dim dim;
  dim.node_ = std::make_shared<Node>(Node{kind, "", left, right, depth});
  return dim;
}

int64_t Dim::value() const {
  PLO_ENFORCE(known(), "a size that is unknown until the program runs has no value yet");
  return value_;
}

Kind Dim::kind() const { return known() ? Kind::kInteger : node_->kind; }
int Dim::depth() const { return known() ? 0 : node_->depth; }

const std::string& Dim::name() const {
  PLO_ENFORCE(kind() == Kind::kUnknown, "only an unknown size has a name");
  return node_->name;
}

const Dim& Dim::left() const {
  PLO_ENFORCE(kind() > Kind::kUnknown, "only an expression has operands");
  return node_->left;
}

const Dim& Dim::right() const {
  PLO_ENFORCE(kind() > Kind::kUnknown, "only an expression has operands");
  return node_->right;
}

int64_t Dim::Evaluate(const std::function<int64_t(const std::string&)>& unknown) const {
  // Subexpressions are shared, and would otherwise be visited exponentially often.
  std::unordered_map<const Node*, int64_t> seen;
  const auto visit = [&](const auto& self, const Dim& dim) -> int64_t {
    if (dim.known()) return dim.value_;
    const Node& node = *dim.node_;
    if (const auto found = seen.find(&node); found != seen.end()) return found->second;
    const int64_t value = node.kind == Kind::kUnknown
                              ? unknown(node.name)
                              : Calculate(node.kind, self(self, node.left), self(self, node.right));
    return seen[&node] = value;
  };
  return visit(visit, *this);
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) {
  return dim.known() ? out << dim.value() : out << '?';
}

Condition operator==(const Dim& a, const Dim& b) {
  if (a.IsSameAs(b)) return true;
  return a.known() && b.known() ? Condition(false) : Condition::Undecided();
}

Condition operator<(const Dim& a, const Dim& b) {
  return a.known() && b.known() ? Condition(a.value() < b.value()) : Condition::Undecided();
}

Condition SameShape(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return false;
  Condition same = true;
  for (size_t i = 0; i < a.size(); ++i) same = same && a[i] == b[i];
  return same;
}

}  // namespace plo
