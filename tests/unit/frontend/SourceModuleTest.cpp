// The front end's interface: signatures, argument classes, guards, messages, limits and robustness.
#include "compiler/analysis/HostValues.h"
#include "tests/unit/Support.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/thread.h>
#include <mlir/IR/Verifier.h>

#include <random>
#include <set>

namespace attile::test {
namespace {

using enum ElementType;
using testing::ContainsRegex;
using testing::HasSubstr;

/// Only its description is valid, which is all that the front end reads.
TensorArgument tensor(Index shape, ElementType type = F32) {
  return Tensor(shape, type).argument();
}

class Frontend : public testing::Test {
protected:
  static SourceModule load(llvm::StringRef text) {
    return cantFail(SourceModule::fromText(text, "test.attile"));
  }

  /// The error of the first stage that fails, or "". IR that is emitted must verify.
  std::string errorOf(llvm::StringRef text, llvm::ArrayRef<Argument> arguments = {}) {
    auto source = SourceModule::fromText(text, "test.attile");
    if (!source)
      return toString(source.takeError());
    auto kernel = source->findKernel("");
    if (!kernel)
      return toString(kernel.takeError());
    auto module = source->emit(context, **kernel, arguments);
    if (!module)
      return toString(module.takeError());
    EXPECT_TRUE(succeeded(mlir::verify(**module))) << text.str();
    return "";
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

TEST_F(Frontend, ListsItsOwnKernels) {
  const SourceModule source = load(R"(
    from attile.kernels.attention import causal
    WIDTH = 4
    def helper(): pass
    @kernel
    def first(x, n: constexpr = 2 * WIDTH, eps=-0.1, dtype=bf16, bias=None):
        """One.

            Two.
        """
    @kernel
    def second(): pass)");
  ASSERT_EQ(source.kernels().size(), 2U);
  const KernelSignature &first = source.kernels()[0];
  EXPECT_EQ(first.name, "first");
  EXPECT_EQ(first.docstring, "One.\n\nTwo.");
  EXPECT_FALSE(first.parameters[0].defaultValue || first.parameters[0].isConstexpr);
  EXPECT_TRUE(first.parameters[1].isConstexpr);
  EXPECT_EQ(std::get<int64_t>(*first.parameters[1].defaultValue), 8);
  EXPECT_EQ(std::get<double>(*first.parameters[2].defaultValue), -0.1);
  EXPECT_EQ(std::get<ElementType>(*first.parameters[3].defaultValue), BF16);
  EXPECT_EQ(first.parameters[4].defaultValue->index(), 0U);
  EXPECT_THAT(toString(source.findKernel("").takeError()), HasSubstr("name one of first, second"));
}

TEST_F(Frontend, ArgumentsShareAClassExactlyWhenTheyShareASignature) {
  alignas(16) static std::array<char, 32> memory;
  auto view = [](Index shape, Index strides, int offset = 0, ElementType type = F32) {
    return TensorArgument{&memory[offset], type, llvm::to_vector<5>(shape),
                          llvm::to_vector<5>(strides)};
  };
  const std::vector<std::vector<Argument>> classes = {
      {int64_t{1}, int64_t{-5000}},
      {int64_t{1} << 28, INT64_MIN},
      {1., 0.125},
      {0., -1., 2., 1e-30},
      {true},
      {false},
      {Argument()},
      {F32},
      {F16},
      {view({3, 8}, {8, 1}), view({1, 5}, {5, 1}, 16), view({9, 3}, {0, 1})},
      {view({3, 8}, {8, 1}, 4), view({3, 5}, {5, 1}), view({0, 8}, {8, 1}), view({3, 8}, {-8, 1}),
       view({2, 8}, {int64_t{1} << 38, 1})},
      {view({8, 3}, {1, 8})},
      {view({3, 8}, {16, 2})},
      {view({1 << 28, 8}, {8, 1})},
      {view({8}, {1})},
      {view({3, 8}, {8, 1}, 0, I32)}};
  const SourceModule source = load("@kernel\ndef f(x): pass");
  const KernelSignature &kernel = source.kernels()[0];
  auto irOf = [&](const Argument &argument) {
    std::string text;
    llvm::raw_string_ostream(text) << *cantFail(source.emit(context, kernel, argument));
    return text;
  };
  std::set<std::string> keys;
  for (const std::vector<Argument> &members : classes) {
    EXPECT_TRUE(keys.insert(kernel.classOf(members[0])).second);
    for (const Argument &member : members) {
      EXPECT_EQ(kernel.classOf(member), kernel.classOf(members[0]));
      EXPECT_EQ(irOf(member), irOf(members[0]));
    }
  }
}

TEST_F(Frontend, EachConstexprValueIsAClass) {
  const SourceModule source = load("@kernel\ndef f(x: constexpr): pass");
  std::set<std::string> keys;
  for (const Argument &value : std::vector<Argument>{int64_t{1}, int64_t{2}, 1., 0., -0., true})
    EXPECT_TRUE(keys.insert(source.kernels()[0].classOf(value)).second);
}

TEST_F(Frontend, GuardsHoldForOtherLengthsButNotOtherHeadSizes) {
  const SourceModule source = cantFail(SourceModule::fromLibrary("attention"));
  auto call = [](int64_t length, int64_t width) {
    return std::vector<Argument>(3, tensor({1, length, 2, width}));
  };
  auto module = cantFail(source.emit(context, *cantFail(source.findKernel("causal")), call(8, 16)));
  auto meets = [&](const std::vector<Argument> &arguments) {
    return HostValues(arguments).meetGuards(*module->getOps<mlir::func::FuncOp>().begin());
  };
  EXPECT_TRUE(meets(call(400, 16)));
  EXPECT_FALSE(meets(call(8, 32)));
}

TEST_F(Frontend, PointsAtTheLinesOfAnIndentedPythonFunction) {
  const SourceModule source = cantFail(SourceModule::fromText(
      "\t@attile.kernel\n\tdef f():\n\t\tdef g(é): return é + nope\n\t\tg(1)\n", "model.py", 40));
  EXPECT_EQ(toString(source.emit(context, source.kernels()[0], {}).takeError()),
            "model.py:42:24: error: unknown name 'nope'\n"
            "\t\tdef g(é): return é + nope\n"
            "\t\t                     ^\n"
            "note: define it, import it, or pass it as an argument\n"
            "model.py:43:3: note: called from here\n"
            "\t\tg(1)\n"
            "\t\t^");
}

TEST_F(Frontend, RendersLaterDiagnostics) {
  const SourceModule source = load("def g(x): x[0] = 1\n@kernel\ndef f(x):\n  g(x)\n");
  auto module = cantFail(source.emit(context, source.kernels()[0], Argument(tensor({1}))));
  std::string text;
  const mlir::ScopedDiagnosticHandler handler(
      &context, [&](mlir::Diagnostic &diagnostic) { text = source.render(diagnostic); });
  module->walk([](tile::StoreOp store) {
    mlir::emitError(store.getLoc(), "bad").attachNote() << "mend it";
  });
  EXPECT_EQ(text, "test.attile:1:11: error: bad\ndef g(x): x[0] = 1\n          ^\nnote: mend it\n"
                  "test.attile:4:3: note: called from here\n  g(x)\n  ^");
}

std::string repeat(std::string_view text, int count) {
  std::string result;
  for (const int n : llvm::seq(count))
    result += fmt::format(fmt::runtime(text), fmt::arg("n", n), fmt::arg("next", n + 1),
                          fmt::arg("indent", std::string(n, ' ')));
  return result;
}

TEST_F(Frontend, RefusesInputPastItsLimitsOnASmallStack) {
  const std::string head = "@kernel\ndef f(n):\n ";
  const std::pair<std::string, std::string> cases[] = {
      {std::string((1 << 20) + 1, '#'), "larger than 1048576 bytes"},
      {"x = " + repeat("(", 5000) + "1" + repeat(")", 5000), "nests more than 200"},
      {"x = " + repeat("-", 5000) + "1", "nests more than 200"},
      {"x = " + repeat("not ", 5000) + "1", "nests more than 200"},
      {"x = " + repeat("lambda: ", 5000) + "1", "nests more than 200"},
      {"x = " + repeat("2 ** ", 5000) + "1", "nests more than 200"},
      {"if 0: pass\n" + repeat("elif 0: pass\n", 5000), "nests more than 200"},
      {"x = " + repeat("1 + ", 50000) + "1", "nest more than 2000"},
      {"x = " + repeat("1 == ", 50000) + "1", "nest more than 2000"},
      {"x = 1,\n" + repeat("x = x, x\n", 64), "more than 1024 items"},
      {head + "for _ in grid(1):\n" + repeat("  {indent}for _ in range(n):\n", 40) +
           repeat(" ", 50) + "pass",
       "nest more than 32"},
      {"def g0(x): return x\n" + repeat("def g{next}(x): return g{n}(x)\n", 100) + head + "g100(n)",
       "calls nest more than 64"},
      {"def g0(x): return x + 1\n" + repeat("def g{next}(x): return g{n}(g{n}(x))\n", 40) + head +
           "g40(n)",
       "too large once inlined"},
      {head + "for c in range(10 ** 9): pass", "the limit is 1024"},
      {head + "empty((1, 1, 1, 1, 1, 1, 1, 1, 1), f32)", "at most 8 dimensions"}};
  llvm::thread(std::optional(256U << 10), [&] {
    for (const auto &[text, message] : cases)
      EXPECT_THAT(errorOf(text, Argument(int64_t{1})), HasSubstr(message));

    const SourceModule chain = load(head + repeat("n += 1;", 10000) + "constexpr(n)");
    const Argument one = int64_t{1};
    auto module = cantFail(chain.emit(context, chain.kernels()[0], one));
    EXPECT_TRUE(HostValues(one).meetGuards(*module->getOps<mlir::func::FuncOp>().begin()));
  }).join();
}

constexpr llvm::StringLiteral kHealthy = R"(
from attile.kernels.attention import attend
LIMIT = 2 ** 3
def pick(s, n, d, low=-inf):
    if n > LIMIT:
        return s, 0
    return where(d < n, s, low), n.to(u8)
@kernel
def f(x, t, n, scale):
    "Text\n."
    M, D = x.shape
    (M,) = t.shape
    assert D % 2 == 0 and 0 < n <= 9, "bad"
    out, d = zeros((M, D), x.dtype), arange(D)
    w = x[0, d] if n else 1.5
    for b, i in grid(n, tiles(M)):
        acc, state = 0.0, (0, False)
        for j in tiles(t[b], M, size=8):
            s = mma(x[i, d] * w, x[j, d], over=d) * scale
            p, lse = online_softmax(s + (lambda a: uniform(n, i, a))(j), over=j)
            acc += mma(p, x[j, d], over=j)
        for c in range(n, 0, -1):
            y, k = pick(cumsum(acc, over=d), t[c], d)
            if k != 3:
                state = state[0] + sum(y, over=d), state[1] | any(y > 0, over=d)
        out[i, d] += acc * lse - state[0]
    t[0] = len(x.shape[1:])
    return out, t
)";

TEST_F(Frontend, DamagedSourcesGiveErrorsWithAPlaceAndARemedy) {
  const std::vector<Argument> arguments = {tensor({20, 8}, BF16), tensor({20}, I32), int64_t{3},
                                           0.5};
  ASSERT_EQ(errorOf(kHealthy, arguments), "");
  std::vector<std::string> healthy, words;
  for (llvm::StringRef rest = kHealthy; !rest.empty();
       rest = rest.drop_front(healthy.back().size())) {
    const llvm::StringRef word =
        rest.take_while([](char c) { return std::isalnum(c) || c == '_'; });
    healthy.emplace_back(word.empty() ? rest.take_front() : word);
    if (!word.empty())
      words.emplace_back(word);
  }
  llvm::append_range(
      words, std::array{"None", "True", "e4m3", "full", "constexpr", "detach", "()", "attend"});

  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::vector<std::string> pieces = healthy;
    for (size_t edits = 1 + random() % 2; edits > 0; --edits) {
      std::string &piece = pieces[random() % pieces.size()];
      // A word for a word keeps the syntax, and so reaches the later stages.
      if (std::isalnum(static_cast<unsigned char>(piece[0])))
        piece = words[random() % words.size()];
      else if (trial % 2)
        piece = random() % 4 ? healthy[random() % healthy.size()]
                             : std::string(random() % 2, static_cast<char>(random()));
    }
    const std::string text = llvm::join(pieces, ""), error = errorOf(text, arguments);
    accepted += error.empty();
    if (!error.empty())
      ASSERT_THAT(error, ContainsRegex("^[a-z/]+\\.attile[:0-9]*: error: .*\nnote: .")) << text;
  }
  EXPECT_LT(accepted, 1000);
}

} // namespace
} // namespace attile::test
