#include "compiler/Specialization.h"

#include <gmock/gmock.h>

#include <future>

using namespace attile;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

namespace {

constexpr const char *kRowSums = R"(
@kernel
def row_sums(x):
    M, D = x.shape
    out = empty((M,), f32)
    d = arange(D)
    for i in grid(tiles(M)):
        out[i] = sum(x[i, d], over=d)
    return out
)";

/// It has no grid, so every schedule fits it.
constexpr const char *kAllocate = R"(
@kernel
def allocate(x, n):
    assert n > 0, "n must be positive"
    return empty((x.shape[0] * n,), f16), x
)";

Argument matrix(int64_t rows, int64_t columns) {
  return TensorArgument{nullptr, ElementType::F32, {rows, columns}, {columns, 1}};
}

llvm::Expected<std::unique_ptr<Specialization>> tryToCreate(llvm::StringRef text,
                                                            llvm::ArrayRef<Argument> arguments) {
  const SourceModule source = llvm::cantFail(SourceModule::fromText(text, "test.attile"));
  return Specialization::create(source, source.kernels().front(), arguments);
}

std::unique_ptr<Specialization> create(llvm::StringRef text, llvm::ArrayRef<Argument> arguments) {
  return llvm::cantFail(tryToCreate(text, arguments));
}

TEST(Specialization, AcceptsArgumentsThatMeetItsGuards) {
  const auto kernel = create(kRowSums, matrix(100, 64));
  EXPECT_TRUE(kernel->accepts(matrix(7, 64)));
  EXPECT_FALSE(kernel->accepts(matrix(100, 32)));
  EXPECT_FALSE(kernel->returnsTuple());
}

TEST(Specialization, FingerprintFollowsTheIrAndTheLinesThatErrorsQuote) {
  const std::string text = kRowSums, original = create(text, matrix(100, 64))->fingerprint();
  EXPECT_EQ(create(text, matrix(7, 64))->fingerprint(), original);
  EXPECT_EQ(create(text + "# unquoted\n", matrix(100, 64))->fingerprint(), original);
  EXPECT_NE(create(text, matrix(100, 32))->fingerprint(), original);
  EXPECT_NE(create("\n" + text, matrix(100, 64))->fingerprint(), original);
  const std::string commented = std::string(text).insert(text.find("f32)") + 4, "  # quoted");
  EXPECT_NE(create(commented, matrix(100, 64))->fingerprint(), original);
}

TEST(Specialization, ErrorsQuoteTheSource) {
  EXPECT_THAT(toString(tryToCreate(kRowSums, Argument(int64_t{3})).takeError()),
              AllOf(HasSubstr("test.attile:4:"), HasSubstr("M, D = x.shape")));
  const auto kernel = create(kAllocate, {matrix(4, 4), int64_t{3}});
  EXPECT_THAT(toString(kernel->compile({}, {"sm_1"}).takeError()),
              HasSubstr("cannot compile for 'sm_1'"));
}

TEST(Specialization, PrintsPlacesOnRequest) {
  const auto kernel = create(kRowSums, matrix(100, 64));
  EXPECT_THAT(llvm::cantFail(kernel->print(Stage::Tile, {}, {})),
              AllOf(HasSubstr("tile.reduce"), Not(HasSubstr("test.attile"))));
  EXPECT_THAT(llvm::cantFail(kernel->print(Stage::Tile, {}, {}, /*places=*/true)),
              HasSubstr("loc(\"test.attile\":8:"));
}

TEST(Specialization, ProgramsOutliveTheCompiler) {
  const Program program = llvm::cantFail(
      create(kAllocate, {matrix(4, 4), int64_t{3}})->compile({}, {}, /*assemble=*/false));
  EXPECT_THAT(program.ptx, HasSubstr(".target sm_90a"));
  EXPECT_EQ(program.cubin, "");
  const Plan plan = llvm::cantFail(program.manifest.plan({matrix(5, 4), int64_t{7}}, 1));
  EXPECT_EQ(plan.allocations.at(0).bytes, 5 * 7 * 2);
  EXPECT_THAT(toString(program.manifest.plan({matrix(5, 4), int64_t{-7}}, 1).takeError()),
              AllOf(HasSubstr("test.attile:4:"), HasSubstr("n must be positive\n"),
                    HasSubstr("assert n > 0")));
}

TEST(Specialization, ThreadsMayShareIt) {
  const std::vector<Argument> arguments{matrix(4, 4), int64_t{3}};
  const auto kernel = create(kAllocate, arguments);
  auto compile = [&] {
    EXPECT_TRUE(kernel->accepts(arguments));
    return llvm::cantFail(kernel->compile({}, {})).serialize() + kernel->fingerprint();
  };
  std::array<std::future<std::string>, 4> results;
  for (auto &result : results)
    result = std::async(std::launch::async, compile);
  const std::string expected = compile();
  for (auto &result : results)
    EXPECT_EQ(result.get(), expected);
}

} // namespace
