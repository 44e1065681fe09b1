// plo::Load on sound, damaged and hostile files. `./run fuzz` runs these for longer.

#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "paddle_lite_ops/framework/saved/codecs.h"
#include "paddle_lite_ops/runtime.h"

namespace plo {
namespace {

using nlohmann::json;
using Clock = std::chrono::steady_clock;

std::string DataPath(const std::string& name) { return PLO_TEST_DATA "/" + name; }

std::string BytesAt(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

std::string Framed(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + data;
}

// A file taken apart, to be put together with a sound checksum.
struct Parts {
  explicit Parts(const std::string& name) {
    const std::string content = BytesAt(DataPath(name));
    uint64_t length = 0;
    content.copy(reinterpret_cast<char*>(&length), sizeof(length));
    header = json::parse(content.substr(8, length));
    data = content.substr(8 + length);
    program = json::parse(header["__metadata__"]["program"].get<std::string>());
  }

  std::string WithProgram(const std::string& text) const {
    json index = json::array(), sealed = header;
    std::vector<std::string_view> hashed = {text, ""};
    const std::map<std::string, std::string> dtypes = {
        {"F32", "float32"}, {"F64", "float64"}, {"BF16", "bfloat16"}};
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      index.push_back({name, dtypes.at(entry["dtype"]), entry["shape"]});
      const size_t begin = entry["data_offsets"][0], end = entry["data_offsets"][1];
      hashed.push_back(std::string_view(data).substr(begin, end - begin));
    }
    const std::string listed = index.dump();
    hashed[1] = listed;
    sealed["__metadata__"]["program"] = text;
    sealed["__metadata__"]["sha256"] = detail::NativeCodecs().sha256(hashed);
    return Framed(sealed.dump(), data);
  }

  json header, program;
  std::string data;
};

class LoadTest : public testing::Test {
 protected:
  ~LoadTest() override { std::filesystem::remove(path_); }

  // The error's message, or nothing if the file opens. Either must be quick.
  std::string Refusal(const std::string& content, bool for_test = false) const {
    std::ofstream(path_, std::ios::binary) << content;
    Scope scope;
    std::string message;
    const auto start = Clock::now();
    try {
      EXPECT_FALSE(Load(path_, scope, {.for_test = for_test}).program->ToString().empty());
    } catch (const Error& error) {
      message = error.what();
      EXPECT_TRUE(message.starts_with("Load: cannot open '" + path_ + "': ")) << message;
      EXPECT_LT(message.size(), 2000U);
      EXPECT_TRUE(scope.Names().empty());
    }
    EXPECT_LT(Clock::now() - start, std::chrono::seconds(5)) << message;
    return message;
  }

  void ExpectRefusal(const std::string& content, const std::string& cause) const {
    const std::string message = Refusal(content);
    EXPECT_NE(message.find(cause), std::string::npos) << cause << " is not in: " << message;
  }

  std::string path_ = testing::TempDir() + detail::Format("plo-load-{}", getpid());
  Parts sound_{"format-1.safetensors"};
};

TEST_F(LoadTest, TheVersion1FileGivesItsLogitsAndGoesOnTraining) {
  const json expected = json::parse(BytesAt(DataPath("format-1.json")));
  const json pixels = expected["feed"]["image"].flatten();
  const auto batch = static_cast<int64_t>(expected["logits"].size());
  const Tensor image({{batch, 1, 8, 8}, DType::kFloat32}, {}), label({{batch}, DType::kInt64}, {});
  // Keys of one-digit positions sort as the positions do.
  auto* value = static_cast<float*>(image.data());
  for (const float pixel : pixels) *value++ = pixel;
  std::ranges::copy(expected["feed"]["label"], static_cast<int64_t*>(label.data()));

  Scope scope;
  const LoadedProgram test = Load(DataPath("format-1.safetensors"), scope, {.for_test = true});
  const size_t without_moments = scope.Names().size();
  const Tensor logits =
      Executor().Run(*test.program, {{test.inputs[0], image}}, {test.outputs[0]}, &scope)[0];
  for (int64_t i = 0; i < logits.numel(); ++i)
    EXPECT_NEAR(static_cast<const float*>(logits.data())[i], expected["logits"][i / 3][i % 3],
                1e-5);

  const LoadedProgram whole = Load(DataPath("format-1.safetensors"), scope);
  EXPECT_EQ(std::tuple(whole.parameters.size(), without_moments, scope.Names().size()),
            std::tuple(8U, 10U, 42U));
  for (const double loss : expected["losses"]) {
    const Feeds feeds = {{whole.inputs[0], image}, {whole.inputs[1], label}};
    const Tensor result = Executor().Run(*whole.program, feeds, {whole.outputs[1]}, &scope)[0];
    EXPECT_NEAR(*static_cast<const float*>(result.data()), loss, 1e-4 * loss);
  }
  EXPECT_THROW(Load(DataPath("format-1.safetensors"), scope), Error);
  EXPECT_NO_THROW(Load(DataPath("format-1.safetensors"), scope, {.overwrite = true}));
}

TEST_F(LoadTest, APathWithoutAFileIsNamed) {
  Scope scope;
  EXPECT_THROW(Load(path_ + "-absent", scope), Error);
  EXPECT_THROW(Load(testing::TempDir(), scope), Error);
  EXPECT_THROW(Load("/dev/zero", scope), Error);
}

TEST_F(LoadTest, TruncatedAndAlteredFilesAreNamed) {
  const std::string content = BytesAt(DataPath("format-1-bfloat16.safetensors"));
  for (size_t at = 0; at < content.size(); at += at < 16 ? 1 : 13) {
    ExpectRefusal(content.substr(0, at), "it is truncated");
    std::string altered = content;
    altered[at] ^= 1;
    EXPECT_NE(Refusal(altered), "") << at;
  }
  ExpectRefusal(content + "more", "altered");
  ExpectRefusal(std::string(100, '\xff'), "it is not a saved program");
  ExpectRefusal(Framed("{}", ""), "`save` did not write");
}

TEST_F(LoadTest, HostileFilesGetAQuickError) {
  EXPECT_EQ(Refusal(sound_.WithProgram(sound_.program.dump())), "");
  const std::string abyss(8'000'000, '[');
  ExpectRefusal(Framed("{\"a\":" + abyss, ""), "nested too deeply");
  ExpectRefusal(sound_.WithProgram(abyss), "nested too deeply");

  const auto with_header = [&](const char* pointer, const json& value) {
    json header = sound_.header;
    header[json::json_pointer(pointer)] = value;
    return Framed(header.dump(), sound_.data);
  };
  ExpectRefusal(with_header("/__metadata__/version", "3"), "format version 3");
  ExpectRefusal(with_header("/logits.bias/shape", {1LL << 40}), "does not fit its place");
  ExpectRefusal(with_header("/logits.bias/shape", {1LL << 40, 1LL << 40}), "over 2^58 elements");
  ExpectRefusal(with_header("/logits.bias/data_offsets", {-12, 0}), "does not fit its place");
  const size_t end = sound_.data.size(), huge = size_t{1} << 56;
  ExpectRefusal(
      with_header("/huge",
                  {{"dtype", "U8"}, {"shape", {huge}}, {"data_offsets", {end, end + huge}}}),
      "it is truncated");

  json program = sound_.program;
  program["variables"].push_back(program["variables"][0]);
  program["variables"].back()["name"] = std::string(1'000'000, 'a');
  program["outputs"] = {std::string(1'000'000, 'b')};
  ExpectRefusal(sound_.WithProgram(program.dump()), "has no variable 'bbb");
  program = sound_.program;
  program["variables"][0]["shape"] = {1LL << 62, 1LL << 62};
  ExpectRefusal(sound_.WithProgram(program.dump()), "over 2^58 elements");
}

class Vandal {
 public:
  explicit Vandal(uint64_t seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  std::string DamageBytes(std::string bytes) {
    const size_t at = Below(bytes.size()), from = Below(bytes.size()), way = Below(4);
    if (way == 0) bytes[at] = static_cast<char>(random_());
    if (way == 1) bytes[at] = "0123456789-.e\"[]{},:\\"[Below(21)];
    if (way == 2) bytes.erase(at, Below(40));
    if (way == 3) bytes.insert(at, bytes.substr(from, Below(200)));
    return bytes;
  }

  json DamageTree(json tree) {
    for (size_t count = 1 + Below(2); count > 0; --count) {
      std::vector<json*> nodes;
      Collect(tree, nodes);
      json &node = *nodes[Below(nodes.size())], other = *nodes[Below(nodes.size())];
      const size_t way = Below(5);
      // A value of the same type gets past the reader, to the ops' own checks.
      for (int tries = 0; way >= 3 && tries < 100 && other.type() != node.type(); ++tries)
        other = *nodes[Below(nodes.size())];
      if (way == 0 && node.is_structured() && !node.empty()) {
        node.erase(std::next(node.begin(), static_cast<ptrdiff_t>(Below(node.size()))));
      } else {
        node = way <= 1 ? OddValue() : (way == 2 && node.is_number() ? OddInteger() : other);
      }
    }
    return tree;
  }

 private:
  static void Collect(json& node, std::vector<json*>& nodes) {  // NOLINT(misc-no-recursion)
    nodes.push_back(&node);
    if (!node.is_structured()) return;
    for (json& child : node) Collect(child, nodes);
  }

  json OddInteger() {
    const auto power = static_cast<int64_t>((uint64_t{1} << Below(64)) - Below(2));
    return Below(3) == 0 ? ~power : power;
  }

  json OddValue() {
    static const json kValues = json::parse(R"([null, true, 0.5, 1e300, 18446744073709551615, "",
        "\u0000", "{}", "int8", "float64", "NHWC", "SAME", "@random_step", "split", "resize", [], {},
        [null], [[1]], [1, "a"], {"float": "nan"}, {"float": "x"}, {"X": []}])");
    if (Below(2) == 0) return kValues[Below(kValues.size())];
    return Below(2) == 0 ? OddInteger() : json(1 + Below(5), OddInteger());
  }

  std::mt19937_64 random_;
};

TEST_F(LoadTest, AFuzzedFileOpensOrIsRefused) {
  const char* seconds = std::getenv("PLO_FUZZ_SECONDS");
  const uint64_t seed = seconds == nullptr ? 0 : std::random_device()();
  const auto end = Clock::now() + std::chrono::seconds(seconds == nullptr ? 0 : std::stoi(seconds));
  if (seconds != nullptr) std::cout << "The seed is " << seed << '\n' << std::flush;
  Vandal vandal(seed);
  const std::array sources = {sound_, Parts("format-1-bfloat16.safetensors")};
  int files = 0, opened = 0;
  for (; files < 1500 || Clock::now() < end; ++files) {
    const Parts& parts = sources[files % 2];
    const size_t way = vandal.Below(8);
    std::string content;
    if (way == 0) content = vandal.DamageBytes(Framed(parts.header.dump(), parts.data));
    if (way == 1) content = Framed(vandal.DamageTree(parts.header).dump(), parts.data);
    if (way >= 2) {
      std::string text = way == 2 ? vandal.DamageBytes(parts.program.dump())
                                  : vandal.DamageTree(parts.program).dump();
      std::erase_if(text, [](char letter) { return (letter & 0x80) != 0; });  // It must be UTF-8.
      content = parts.WithProgram(text);
    }
    opened += Refusal(content, vandal.Below(2) == 0).empty() ? 1 : 0;
    ASSERT_FALSE(HasFailure()) << "in file " << files;
  }
  if (seconds != nullptr) std::cout << opened << " of " << files << " files opened\n";
  EXPECT_GT(opened, files / 50);
  EXPECT_LT(opened, files / 2);
}

}  // namespace
}  // namespace plo
