// `attile ir`: prints one stage of a kernel's compilation, or writes a page of them all.
#include "tools/attile/Call.h"
#include "tools/attile/Commands.h"
#include "tools/attile/Files.h"

#include <fmt/format.h>

namespace attile::cli {
namespace {

struct IrFlags : CallFlags {
  std::string stage = "tile";
  std::optional<std::string> html;
  bool places = false;
};

void printIr(const IrFlags &flags) {
  const Call call(flags, Call::Tensors::Described);
  InspectOptions options = call.inspectOptions();
  if (flags.html) {
    const std::string page = call.kernel().html(call.inputs(), options);
    return writeFile(*flags.html, [&](llvm::raw_ostream &out) { out << page; });
  }
  options.places = flags.places;
  const std::string text = call.kernel().ir(call.inputs(), flags.stage, options);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

} // namespace

void addIrCommand(CLI::App &app) {
  auto flags = std::make_shared<IrFlags>();
  CLI::App &command = *app.add_subcommand("ir", "Print a stage of a kernel's compilation");
  flags->addForInspecting(command);
  command.add_option("--stage", flags->stage, "Default: tile")
      ->check(CLI::IsMember({"tile", "fused", "warp", "llvm", "ptx", "sass"}));
  command.add_flag("--places", flags->places, "Say which source line each part comes from");
  command.add_option("--html", flags->html, "Write a page with the source beside every stage")
      ->type_name("FILE")
      ->excludes("--stage", "--places");
  command.callback([flags] { printIr(*flags); });
}

} // namespace attile::cli
