#include "paddle_lite_ops/framework/saved/codecs.h"

#if PLO_WITH_JSON

#include <array>
#include <nlohmann/json.hpp>

#include "math/base/shared_library.h"

namespace plo::detail {
namespace {

// Takes the parser's events, so that endless nesting is refused where it starts.
class JsonBuilder : public nlohmann::json::json_sax_t {
 public:
  Json Finish() { return std::move(root_); }

  bool null() override { return Put({}); }
  bool boolean(bool value) override { return Put({value}); }
  bool number_integer(int64_t value) override { return Put({value}); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? Put({static_cast<int64_t>(value)})
                              : Put({static_cast<double>(value)});
  }
  bool number_float(double value, const std::string& /*text*/) override { return Put({value}); }
  bool string(std::string& value) override { return Put({std::move(value)}); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open({Json::Object()}); }
  bool start_array(size_t /*size*/) override { return Open({Json::List()}); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& name) override {
    open_.back().key = std::move(name);
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    throw Error(ErrorKind::kType, "it is no JSON at byte {}", position);
  }

 private:
  struct Level {
    Json container;
    std::string key;
  };

  bool Open(Json container) {
    Json::RequireDepth(open_.size());
    open_.push_back({std::move(container)});
    return true;
  }

  bool Close() {
    Json closed = std::move(open_.back().container);
    open_.pop_back();
    return Put(std::move(closed));
  }

  bool Put(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (auto* list = std::get_if<Json::List>(&open_.back().container.value)) {
      list->push_back(std::move(value));
    } else {
      std::get<Json::Object>(open_.back().container.value)[open_.back().key] = std::move(value);
    }
    return true;
  }

  std::vector<Level> open_;
  Json root_;
};

Json ParseJson(std::string_view text) {
  JsonBuilder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.Finish();
}

// OpenSSL's digests, whose interface passes only opaque pointers and so needs no header.
struct Crypto {
  template <typename Function>
  Function* Find(const char* name) {
    return reinterpret_cast<Function*>(library.Find(name));
  }

  SharedLibrary library{"libcrypto.so.3", ""};
  const void* (*sha256)() = Find<const void*()>("EVP_sha256");
  void* (*create)() = Find<void*()>("EVP_MD_CTX_new");
  void (*destroy)(void*) = Find<void(void*)>("EVP_MD_CTX_free");
  int (*start)(void*, const void*) = Find<int(void*, const void*)>("EVP_DigestInit");
  int (*add)(void*, const void*,
             size_t) = Find<int(void*, const void*, size_t)>("EVP_DigestUpdate");
  int (*finish)(void*, uint8_t*,
                unsigned*) = Find<int(void*, uint8_t*, unsigned*)>("EVP_DigestFinal");
};

std::string Sha256(const Crypto& crypto, const std::vector<std::string_view>& parts) {
  const std::unique_ptr<void, void (*)(void*)> context(crypto.create(), crypto.destroy);
  bool is_sound = context != nullptr && crypto.start(context.get(), crypto.sha256()) == 1;
  for (const std::string_view part : parts)
    is_sound = is_sound && crypto.add(context.get(), part.data(), part.size()) == 1;
  std::array<uint8_t, 32> digest{};
  if (!is_sound || crypto.finish(context.get(), digest.data(), nullptr) != 1)
    throw Error(ErrorKind::kRuntime, "OpenSSL could not compute a SHA-256");
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : digest) text.append({kDigits[byte >> 4], kDigits[byte & 15]});
  return text;
}

}  // namespace

Codecs NativeCodecs() {
  static const Crypto kCrypto;
  if (!kCrypto.library.failure().empty())
    throw Error(ErrorKind::kRuntime, "Load needs OpenSSL 3: {}", kCrypto.library.failure());
  return {ParseJson,
          [](const std::string& text) { return nlohmann::json(text).dump(-1, ' ', true); },
          [](const std::vector<std::string_view>& parts) { return Sha256(kCrypto, parts); }};
}

}  // namespace plo::detail

#else

plo::detail::Codecs plo::detail::NativeCodecs() {
  throw Error(ErrorKind::kNotImplemented,
              "Load needs nlohmann's JSON library, whose headers this build did not find: install "
              "nlohmann-json3-dev, or set PLO_JSON_INCLUDE, and build again");
}

#endif
