#include "paddle_lite_ops/framework/op_info.h"

#include <algorithm>
#include <numeric>

namespace plo::detail {
namespace {

constexpr std::string_view kGradSuffix = "@GRAD";

std::string Lowered(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered)
    letter = static_cast<char>(tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t cost =
          std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1] ? 1 : 0)});
      diagonal = std::exchange(row[j], cost);
    }
  }
  return row.back();
}

// Empty if none is near. Of equals the first wins.
std::string NearestName(std::string_view name, const std::vector<std::string>& names) {
  // Generous enough to lead from PyTorch's kernel_size to ksize.
  size_t least = name.size() * 3 / 5 + 1;
  std::string nearest;
  constexpr size_t kLongest = 128;  // A file's names may be of any length, and the cost is square.
  for (const std::string& candidate : names) {
    if (std::max(name.size(), candidate.size()) > kLongest) continue;
    const size_t distance = EditDistance(Lowered(name), Lowered(candidate));
    if (distance >= least) continue;
    least = distance;
    nearest = candidate;
  }
  return nearest;
}

template <typename Entries>
std::vector<std::string> NamesIn(const Entries& entries, std::vector<std::string> names = {}) {
  for (const auto& entry : entries) names.push_back(entry.name);
  return names;
}

template <typename Entries>
std::optional<size_t> IndexIn(const Entries& entries, std::string_view name) {
  size_t index = 0;
  for (const auto& entry : entries) {
    if (entry.name == name) return index;
    ++index;
  }
  return std::nullopt;
}

std::string Listed(const std::vector<std::string>& names) {
  return names.empty() ? "none" : Join(names);
}

// For a name that is not among `slots`, which are of one kind, as `others` are of the other.
std::string OfferSlot(std::string_view name, const std::deque<SlotInfo>& slots, const char* kind,
                      const std::deque<SlotInfo>& others, const char* other_kind) {
  const std::string nearest = NearestName(name, NamesIn(others, NamesIn(slots)));
  if (IndexIn(slots, nearest)) return Format("did you mean '{}'?", nearest);
  std::string all = Format("the {}s are {}", kind, Listed(NamesIn(slots)));
  if (nearest.empty()) return all;
  return Format("'{}' is an {}, and {}", nearest, other_kind, all);
}

// A gradient op has the forward op's outputs, and their gradients, only if it asks for them.
std::string OfferRead(const OpInfo& forward, std::string_view name) {
  for (const SlotInfo& slot : forward.outputs) {
    if (name != slot.name && name != GradSlot(slot.name)) continue;
    return Format(R"(to be given it, add .{}("{}") to AddGradOp())",
                  name == slot.name ? "Reads" : "ReadsGrad", slot.name);
  }
  return "";
}

}  // namespace

bool OpInfo::HasInput(std::string_view name) const { return IndexIn(inputs, name).has_value(); }
bool OpInfo::HasOutput(std::string_view name) const { return IndexIn(outputs, name).has_value(); }

size_t OpInfo::InputIndex(std::string_view name) const {
  if (const auto index = IndexIn(inputs, name)) return *index;
  std::string offer = forward == nullptr || HasOutput(name) ? "" : OfferRead(*forward, name);
  if (offer.empty()) offer = OfferSlot(name, inputs, "input", outputs, "output");
  throw Error(ErrorKind::kType, "there is no input '{}'; {}", name, offer);
}

size_t OpInfo::OutputIndex(std::string_view name) const {
  if (const auto index = IndexIn(outputs, name)) return *index;
  std::string offer = OfferSlot(name, outputs, "output", inputs, "input");
  if (forward != nullptr && forward->HasOutput(name) && !HasInput(name)) {
    offer = Format("the outputs are {}. The forward op's {} would be an input: {}",
                   Listed(NamesIn(outputs)), name, OfferRead(*forward, name));
  }
  throw Error(ErrorKind::kType, "there is no output '{}'; {}", name, offer);
}

size_t OpInfo::AttrIndex(std::string_view name) const {
  if (const auto index = IndexIn(attrs, name)) return *index;
  std::string offer = SuggestName(name, NamesIn(attrs));
  if (offer.empty()) offer = "; there are " + Listed(NamesIn(attrs));
  if (HasInput(name) || HasOutput(name)) {
    offer = Format("; '{}' is an {}, and the attributes are {}", name,
                   HasInput(name) ? "input" : "output", Listed(NamesIn(attrs)));
  }
  throw Error(ErrorKind::kType, "there is no attribute '{}'{}", name, offer);
}

std::string OpInfo::OfferName(std::string_view name, bool with_attrs) const {
  std::vector<std::string> names = NamesIn(outputs, NamesIn(inputs));
  if (with_attrs) names = NamesIn(attrs, std::move(names));
  const std::string offer = SuggestName(name, names);
  return offer.empty() ? "; there are " + Listed(names) : offer;
}

AttrValues OpInfo::CheckAttrs(const AttributeMap& given) const {
  AttrValues values(attrs.size());
  for (const auto& [name, value] : given) {
    const size_t index = AttrIndex(name);
    values[index] = attrs[index].Accept(value);
  }
  for (size_t i = 0; i < attrs.size(); ++i) {
    if (!values[i]) values[i] = attrs[i].default_value;
    if (!values[i] && !attrs[i].optional) {
      throw Error(ErrorKind::kType, "the attribute {} is required", attrs[i].name);
    }
  }
  return values;
}

std::string SpeakOf(std::string_view slot) {
  if (!slot.ends_with(kGradSuffix)) return std::string(slot);
  return "the gradient of " + SpeakOf(slot.substr(0, slot.size() - kGradSuffix.size()));
}

std::string KeywordOf(std::string_view slot) {
  std::string keyword = Lowered(slot);
  std::ranges::replace(keyword, '@', '_');
  return keyword;
}

std::string SuggestName(std::string_view name, const std::vector<std::string>& names) {
  const std::string nearest = NearestName(name, names);
  return nearest.empty() ? "" : Format("; did you mean '{}'?", nearest);
}

void RethrowFromOp(std::string_view type, std::string_view source) {
  const std::string where = source.empty() ? "" : Format("\n  (the op was added at {})", source);
  try {
    throw;
  } catch (const Error& error) {
    throw Error(error.kind(), "{}: {}{}", type, error.what(), where);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::kMemory, "{}: out of host memory{}", type, where);
  } catch (const std::exception& error) {
    throw Error(ErrorKind::kRuntime, "{}: {}{}", type, error.what(), where);
  } catch (...) {
    throw Error(ErrorKind::kRuntime, "{}: an exception that is no std::exception{}", type, where);
  }
}

AttributeMap AttrReader::Attrs() const {
  AttributeMap attrs;
  for (size_t i = 0; i < values_->size(); ++i) {
    if (const auto& value = (*values_)[i]) attrs.emplace(op_->attrs[i].name, *value);
  }
  return attrs;
}

const Attribute& AttrReader::Find(std::string_view name, size_t type) const {
  const std::optional<Attribute>& value = (*values_)[op_->AttrIndex(name)];
  if (!value) throw Error(ErrorKind::kType, "the attribute {} is required", name);
  if (value->index() != type) {
    throw Error(ErrorKind::kType, "{} is declared as {}, but was read as {}", name,
                DescribeAttrType(value->index()), DescribeAttrType(type));
  }
  return *value;
}

}  // namespace plo::detail
