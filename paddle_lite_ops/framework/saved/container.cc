#include "paddle_lite_ops/framework/saved/container.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace plo::detail {
namespace {

constexpr size_t kLengthBytes = 8;
constexpr uint64_t kLongestHeader = 100'000'000;  // That of safetensors.
constexpr std::string_view kMetadata = "__metadata__";
// By DType.
constexpr std::array<std::string_view, kDTypeCount> kStoredDTypes = {
    "F32", "F64", "F16", "BF16", "I8", "U8", "I32", "I64", "BOOL"};

std::string_view HeaderOf(std::string_view content) {
  PLO_ENFORCE(content.size() > kLengthBytes, "it is truncated: it has only {} bytes",
              content.size());
  uint64_t length = 0;
  for (size_t i = kLengthBytes; i-- > 0;) length = length << 8 | static_cast<uint8_t>(content[i]);
  PLO_ENFORCE(content[kLengthBytes] == '{' && length <= kLongestHeader,
              "it is not a saved program: it does not start like a safetensors file");
  PLO_ENFORCE(kLengthBytes + length <= content.size(),
              "it is truncated: it has {} bytes, and its header alone {}", content.size(),
              kLengthBytes + length);
  return content.substr(kLengthBytes, length);
}

int VersionOf(const Json& header) {
  const Json* metadata = header.Find(kMetadata);
  const Json* format =
      metadata == nullptr || metadata->is_null() ? nullptr : metadata->Find("format");
  PLO_ENFORCE(format != nullptr && format->As<std::string>("format") == kFormatName,
              "it is not a saved program: it is a safetensors file that `save` did not write");
  const auto& text = metadata->Get<std::string>("version");
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  PLO_ENFORCE(version >= 1 && text == ToText(version),
              "it is damaged: there is no format version '{}'", text);
  PLO_ENFORCE(version <= kFormatVersion,
              "it has format version {}, and this release reads up to {}: upgrade paddle_lite_ops",
              version, kFormatVersion);
  return version;
}

TensorInfo InfoOf(const std::string& name, const Json& entry) {
  const auto* dtype = std::ranges::find(kStoredDTypes, entry.Get<std::string>("dtype"));
  PLO_ENFORCE(dtype != kStoredDTypes.end(), "it is damaged: '{}' has the dtype '{}'", name,
              entry.Get<std::string>("dtype"));
  const std::vector<int64_t> shape = entry.At("shape").AsListOf<int64_t>("shape");
  try {
    return {shape, static_cast<DType>(dtype - kStoredDTypes.begin())};
  } catch (const Error& error) {
    throw Error(ErrorKind::kValue, "it is damaged: '{}': {}", name, error.what());
  }
}

// They must fill what follows the header, without a gap or an overlap.
std::map<std::string, Container::Entry> TensorsOf(const Json& header, std::string_view content,
                                                  size_t start) {
  struct Span {
    std::vector<int64_t> ends;
    const std::string* name;
    TensorInfo info;
  };
  std::vector<Span> spans;
  for (const auto& [name, entry] : header.As<Json::Object>("the header")) {
    if (name == kMetadata) continue;
    spans.push_back(
        {entry.At("data_offsets").AsListOf<int64_t>("data_offsets"), &name, InfoOf(name, entry)});
  }
  std::ranges::sort(spans, {}, &Span::ends);
  int64_t end = 0;
  for (const auto& [ends, name, info] : spans) {
    PLO_ENFORCE(ends.size() == 2 && ends[0] == end && ends[1] >= end &&
                    std::cmp_equal(ends[1] - end, info.bytes()),
                "it is damaged: '{}' does not fit its place in the file", *name);
    end = ends[1];
  }
  const size_t size = start + static_cast<size_t>(end);
  PLO_ENFORCE(size <= content.size(), "it is truncated: it has {} of its {} bytes", content.size(),
              size);
  PLO_ENFORCE(size == content.size(), "it is damaged or was altered: it has {} bytes, and not {}",
              content.size(), size);
  std::map<std::string, Container::Entry> tensors;
  for (const auto& [ends, name, info] : spans)
    tensors.emplace(*name, Container::Entry{info, content.substr(start + ends[0], info.bytes())});
  return tensors;
}

std::string ChecksumOf(const Container& container, const Codecs& codecs) {
  std::vector<std::string> entries;
  std::vector<std::string_view> parts = {container.program, ""};
  for (const auto& [name, tensor] : container.tensors) {
    entries.push_back(Format(R"([{},"{}",[{}]])", codecs.quote(name), tensor.info.dtype(),
                             Join(tensor.info.shape(), ",")));
    parts.push_back(tensor.bytes);
  }
  const std::string index = "[" + Join(entries, ",") + "]";
  parts[1] = index;
  return codecs.sha256(parts);
}

}  // namespace

Container Unpack(std::string_view content, const Codecs& codecs) {
  const std::string_view text = HeaderOf(content);
  try {
    const Json header = codecs.parse(text);
    Container container{.version = VersionOf(header)};
    container.tensors = TensorsOf(header, content, kLengthBytes + text.size());
    container.program = header.At(kMetadata).Get<std::string>("program");
    PLO_ENFORCE(ChecksumOf(container, codecs) == header.At(kMetadata).Get<std::string>("sha256"),
                "it is damaged or was altered: its checksum does not match");
    return container;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kType) throw;
    throw Error(ErrorKind::kValue, "it is damaged: its header cannot be read: {}", error.what());
  }
}

}  // namespace plo::detail
