#include "paddle_lite_ops/framework/load.h"

#include <filesystem>
#include <fstream>

#include "paddle_lite_ops/framework/saved/codecs.h"
#include "paddle_lite_ops/framework/saved/saved_program.h"

namespace plo {
namespace {

std::string ContentOf(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  PLO_ENFORCE(!error, "{}", error.message());
  std::string content(size, '\0');
  std::ifstream file(path, std::ios::binary);
  PLO_ENFORCE(file.read(content.data(), std::ssize(content)), "it cannot be read");
  return content;
}

}  // namespace

LoadedProgram Load(const std::string& path, Scope& scope, const LoadOptions& options) {
  const detail::Codecs codecs = detail::NativeCodecs();
  try {
    LoadedProgram loaded{std::make_unique<Program>()};
    detail::SavedProgram saved = detail::ReadSaved(ContentOf(path), codecs, *loaded.program);
    if (options.for_test) {
      const detail::Description whole =
          detail::Describe(*loaded.program, {saved.parameters.begin(), saved.parameters.end()});
      loaded.program = std::make_unique<Program>();
      detail::Build(detail::WithoutTraining(whole), *loaded.program);
      const auto kept = detail::SavedValuesOf(*loaded.program);
      std::erase_if(saved.values, [&](const auto& value) { return !kept.contains(value.first); });
    }
    const Program& program = *loaded.program;
    for (int id = 0; id < std::ssize(program.vars()); ++id) {
      if (program.var({id}).is_data) loaded.inputs.push_back({id});
    }
    for (const std::string& name : saved.outputs) {
      if (program.Has(name)) loaded.outputs.push_back(program.Find(name));
    }
    for (const std::string& name : saved.parameters) {
      if (program.Has(name)) loaded.parameters.push_back(program.Find(name));
    }
    detail::PutSaved(saved, program, scope, options.overwrite);
    return loaded;
  } catch (const Error& error) {
    throw Error(error.kind(), "Load: cannot open '{}': {}", path, error.what());
  } catch (const std::bad_alloc&) {
    throw Error(ErrorKind::kMemory, "Load: cannot open '{}': out of host memory", path);
  }
}

}  // namespace plo
