#include "runtime/cache/BoundedCache.h"
#include "runtime/cache/BuildId.h"
#include "runtime/cache/DiskCache.h"
#include "tests/unit/runtime/Support.h"

#include <fstream>
#include <thread>

#include <sys/stat.h>

namespace attile::runtime {
namespace {

namespace fs = std::filesystem;

class DiskCacheTest : public testing::Test {
protected:
  static std::string put(const DiskCache &into, const std::string &name) {
    return llvm::toString(into.store(DiskCache::keyOf({name}), name, programFor(name)));
  }
  static bool has(const DiskCache &in, const std::string &name) {
    return in.load(DiskCache::keyOf({name})) == programFor(name);
  }
  static Program programFor(const std::string &name) {
    return {.arch = "sm_90a", .schedule = "j=64", .ptx = name, .cubin = std::string("\0\n\1", 3)};
  }

  TemporaryDirectory temporary;
  std::string directory = temporary.path + "/100%/cache";
  DiskCache cache{directory};
};

TEST_F(DiskCacheTest, StoresPrivately) {
  EXPECT_FALSE(has(cache, "a"));
  ASSERT_EQ(put(cache, "a"), "");
  EXPECT_TRUE(has(cache, "a"));
  const std::vector<CacheEntry> entries = cache.list();
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].kernel + " " + entries[0].arch + " " + entries[0].schedule, "a sm_90a j=64");
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entries[0].path).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(DiskCacheTest, KeysKeepTheirPartsApart) {
  EXPECT_NE(DiskCache::keyOf({"ab", "c"}), DiskCache::keyOf({"a", "bc"}));
}

TEST_F(DiskCacheTest, EveryDamageIsAMiss) {
  ASSERT_EQ(put(cache, "a"), "");
  const std::string path = cache.list()[0].path;
  std::ifstream file(path);
  const std::string good(std::istreambuf_iterator<char>(file), {});
  for (size_t position = 0; position < good.size(); ++position) {
    std::string changed = good;
    changed[position] ^= 1;
    for (const std::string &bad : {changed, good.substr(0, position)}) {
      std::ofstream(path) << bad;
      ASSERT_FALSE(cache.load(DiskCache::keyOf({"a"}))) << position;
    }
  }
  EXPECT_EQ(cache.list()[0].kernel, "");
  ASSERT_EQ(put(cache, "a"), "");
  EXPECT_TRUE(has(cache, "a"));
}

TEST_F(DiskCacheTest, TrustsOnlyItsOwnPlainFiles) {
  ASSERT_EQ(put(cache, "a"), "");
  const std::string path = cache.list()[0].path, otherKey = DiskCache::keyOf({"b"});
  fs::copy(path, directory + "/" + otherKey + ".program");
  EXPECT_FALSE(cache.load(otherKey));

  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(has(cache, "a"));

  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(has(cache, "a"));
}

TEST_F(DiskCacheTest, SaysWhyItCannotStore) {
  std::ofstream(temporary.path + "/file") << "x";
  for (const std::string &place : {temporary.path + "/file", temporary.path + "/file/cache"})
    EXPECT_THAT(put(DiskCache(place), "a"), testing::HasSubstr("Not a directory"));
  EXPECT_THAT(put(DiskCache(""), "a"), testing::HasSubstr("no home directory"));
  EXPECT_FALSE(has(DiskCache(""), "a"));
  EXPECT_THAT(DiskCache("").list(), testing::IsEmpty());
}

TEST_F(DiskCacheTest, DropsTheLeastRecentlyUsed) {
  ASSERT_EQ(put(cache, "a") + put(cache, "b"), "");
  for (const CacheEntry &entry : cache.list())
    fs::last_write_time(entry.path, fs::last_write_time(entry.path) -
                                        std::chrono::hours(entry.kernel == "a" ? 2 : 1));
  const DiskCache small(directory, 2 * cache.list()[0].bytes);
  EXPECT_TRUE(has(small, "a"));
  ASSERT_EQ(put(small, "c"), "");
  EXPECT_TRUE(has(small, "a"));
  EXPECT_FALSE(has(small, "b"));
  EXPECT_TRUE(has(small, "c"));
}

TEST_F(DiskCacheTest, ClearsOnlyItsOwnFiles) {
  ASSERT_EQ(put(cache, "a"), "");
  std::ofstream(cache.list()[0].path + ".0123456789ab") << "left by a killed writer";
  std::ofstream(directory + "/notes.program") << "someone else's";
  EXPECT_EQ(cache.clear(), 2);
  EXPECT_THAT(cache.list(), testing::IsEmpty());
  EXPECT_TRUE(fs::exists(directory + "/notes.program"));
}

TEST_F(DiskCacheTest, RacingWritersNeverShowHalfAFile) {
  std::vector<std::jthread> writers(8);
  for (std::jthread &writer : writers)
    writer = std::jthread([&] {
      for (int round = 0; round < 20; ++round) {
        EXPECT_EQ(put(cache, "a"), "");
        EXPECT_TRUE(has(cache, "a"));
      }
    });
  writers.clear();
  EXPECT_EQ(cache.list().size(), 1U);
}

TEST(BoundedCache, KeepsWhatIsInUseAndFreesTheRest) {
  BoundedCache<int> cache(8);
  const auto filler = std::make_shared<int>(0);
  cache.insert("hot", std::make_shared<int>(42));
  for (int key = 0; key < 100; ++key) {
    cache.insert(std::to_string(key), filler);
    ASSERT_THAT(cache.find("hot"), testing::Pointee(42));
    ASSERT_LE(filler.use_count(), 8);
  }
  EXPECT_EQ(cache.find("0"), nullptr);
  EXPECT_EQ(cache.find("99"), filler);
}

TEST(BuildId, IsAHash) { EXPECT_THAT(buildId(), testing::MatchesRegex("[0-9a-f]{16,}")); }

} // namespace
} // namespace attile::runtime
