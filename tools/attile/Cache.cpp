// `attile cache`: lists or clears the programs on disk.
#include "tools/attile/Commands.h"

#include <attile/system.h>
#include <fmt/chrono.h>

namespace attile::cli {
namespace {

constexpr int64_t kKiB = 1024;

std::string programs(int64_t count) {
  return fmt::format("{} program{}", count, count == 1 ? "" : "s");
}

void list() {
  const std::vector<CacheEntry> entries = listCache();
  int64_t bytes = 0;
  for (const CacheEntry &entry : entries) {
    fmt::print("{:%F %R} {:>6} KiB  {}\n", fmt::localtime(entry.lastUsed), entry.bytes / kKiB,
               entry.kernel.empty()
                   ? "damaged: " + entry.path
                   : fmt::format("{}  {}  {}", entry.kernel, entry.arch, entry.schedule));
    bytes += entry.bytes;
  }
  fmt::print("{}, {} KiB, in {}\n", programs(std::ssize(entries)), bytes / kKiB, cacheDirectory());
}

} // namespace

void addCacheCommand(CLI::App &app) {
  auto action = std::make_shared<std::string>("list");
  CLI::App &command = *app.add_subcommand("cache", "List or clear the compiled programs on disk");
  command.add_option("action", *action, "Default: list")->check(CLI::IsMember({"list", "clear"}));
  command.callback([action] {
    if (cacheDirectory().empty())
      fmt::print("there is no disk cache; set ATTILE_CACHE_DIR to have one\n");
    else if (*action == "clear")
      fmt::print("removed {} from {}\n", programs(clearCache()), cacheDirectory());
    else
      list();
  });
}

} // namespace attile::cli
