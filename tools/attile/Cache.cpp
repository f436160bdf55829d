// `attile cache`: lists or clears the programs and tunings on disk.
#include "tools/attile/Commands.h"

#include <attile/system.h>
#include <fmt/chrono.h>

namespace attile::cli {
namespace {

constexpr int64_t kKiB = 1024;

std::string counted(int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
}

std::string count(std::span<const CacheEntry> entries) {
  const auto tunings =
      std::ranges::count_if(entries, [](auto &it) { return !it.tunedFor.empty(); });
  const auto programs = std::ssize(entries) - tunings;
  return counted(programs, "program") + (tunings ? " and " + counted(tunings, "tuning") : "");
}

std::string describe(const CacheEntry &entry) {
  if (entry.kernel.empty())
    return "damaged: " + entry.path;
  return fmt::format("{}  {}  {}{}", entry.kernel,
                     entry.tunedFor.empty() ? entry.arch : "tuned for " + entry.tunedFor,
                     entry.schedule, entry.setback.empty() ? "" : "  (has a setback)");
}

void clear() {
  const std::vector<CacheEntry> entries = listCache();
  if (const int64_t left = std::ssize(entries) - clearCache(); left > 0 && !listCache().empty())
    throw Error(fmt::format("cannot remove {} of the files in {}; check that it is writable", left,
                            cacheDirectory()));
  fmt::print("removed {} from {}\n", count(entries), cacheDirectory());
}

void list() {
  const std::vector<CacheEntry> entries = listCache();
  int64_t bytes = 0;
  for (const CacheEntry &entry : entries) {
    fmt::print("{:%F %R} {:>6} KiB  {}\n", fmt::localtime(entry.lastUsed), entry.bytes / kKiB,
               describe(entry));
    bytes += entry.bytes;
  }
  fmt::print("{}, {} KiB, in {}\n", count(entries), bytes / kKiB, cacheDirectory());
}

} // namespace

void addCacheCommand(CLI::App &app) {
  auto action = std::make_shared<std::string>("list");
  CLI::App &command =
      *app.add_subcommand("cache", "List or clear the programs and tunings on disk");
  command.add_option("action", *action, "Default: list")->check(CLI::IsMember({"list", "clear"}));
  command.callback([action] {
    if (cacheDirectory().empty())
      fmt::print("there is no disk cache; set ATTILE_CACHE_DIR to have one\n");
    else if (*action == "clear")
      clear();
    else
      list();
  });
}

} // namespace attile::cli
