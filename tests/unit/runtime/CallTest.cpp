#include "runtime/call/Call.h"
#include "tests/unit/runtime/Support.h"

#include <set>

namespace attile::runtime {
namespace {

const std::vector<ParameterInfo> parameters = {{"q"}, {"k"}, {"scale", 0.5}};

Call bind(Inputs inputs) { return {"attend", parameters, inputs}; }

class CallTest : public testing::Test {
protected:
  std::vector<float> values = std::vector<float>(64);
  View view{values, {4, 4}};

  DLTensor on(DLDeviceType type, int id) const {
    DLTensor moved = view.tensor;
    moved.device = {type, id};
    return moved;
  }
};

TEST_F(CallTest, BindsAsPythonDoes) {
  const std::vector<Input> positional = {true};
  const std::vector<NamedInput> named = {{"k", int64_t{7}}};
  const Call call = bind({positional, named});
  EXPECT_EQ(std::get<bool>(call[0]), true);
  EXPECT_EQ(std::get<int64_t>(call[1]), 7);
  EXPECT_EQ(std::get<double>(call[2]), 0.5);

  const std::vector<NamedInput> repeated = {{"q", 1.0}}, unknown = {{"v", 1.0}};
  EXPECT_THAT([] { bind({1.0}); }, failsWith("attend(q, k, scale) is missing argument 'k'"));
  EXPECT_THAT([] { bind({1.0, 1.0, 1.0, 1.0}); }, failsWith("4 arguments, which is too many"));
  EXPECT_THAT([&] { bind({positional, repeated}); }, failsWith("argument 'q' twice"));
  EXPECT_THAT([&] { bind({positional, unknown}); }, failsWith("has no parameter 'v'"));
}

TEST_F(CallTest, NamesTheArgumentOnAnotherDevice) {
  EXPECT_THAT([&] { bind({on(kDLCUDA, 0), view}).place(Device::Auto); },
              failsWith("argument 'k' is on the CPU, but 'q' is on GPU 0"));
  EXPECT_THAT([&] { bind({on(kDLCUDA, 0), on(kDLCUDA, 1)}).place(Device::Auto); },
              failsWith("argument 'k' is on GPU 1, but 'q' is on GPU 0"));
  EXPECT_THAT([&] { bind({view, on(kDLMetal, 0)}).place(Device::Auto); },
              failsWith("argument 'k' is on a device of DLPack type 8"));
  EXPECT_EQ(bind({view, on(kDLCUDAHost, 0)}).place(Device::Auto), nullptr);
}

TEST_F(CallTest, NeverMovesDataSilently) {
  EXPECT_THAT([&] { bind({on(kDLCUDA, 0), 1.0}).place(Device::Cpu); },
              failsWith("asked to run on the CPU, but its tensors are on GPU 0"));
  EXPECT_THAT([&] { bind({view, 1.0}).place(Device::Cuda); },
              failsWith("asked to run on a GPU, but its tensors are on the CPU"));
}

TEST_F(CallTest, RefusesBadViews) {
  auto call = [&](auto change) {
    return [=, this] {
      DLTensor changed = view.tensor;
      change(changed);
      bind({view, changed}).arguments();
      bind({view, changed}).place(Device::Emulator);
    };
  };
  EXPECT_THAT(call([](DLTensor &t) { t.dtype.bits = 64; }), failsWith("'k' has the type f64"));
  EXPECT_THAT(call([](DLTensor &t) { t.ndim = -1; }), failsWith("'k' is not a valid DLPack view"));
  EXPECT_THAT(call([](DLTensor &t) { t.data = nullptr; }), failsWith("'k' has elements but no"));
  EXPECT_THAT(call([](DLTensor &t) { t.byte_offset = 2; }), failsWith("'k' is not aligned"));
  EXPECT_THAT(call([](DLTensor &t) { t.shape[0] = -4; }), failsWith("has a negative size"));
}

TEST_F(CallTest, SignatureHoldsAllButAddresses) {
  auto signatureOf = [](Input input) {
    llvm::SmallVector<int64_t> words;
    bind({input, 1.0}).appendSignature(words);
    return words;
  };
  EXPECT_EQ(signatureOf(view), signatureOf(View(values, {4, 4}, {}, 4)));

  std::vector<int32_t> integers(16);
  const std::vector different = {
      signatureOf(view),
      signatureOf(View(values, {4, 4}, {}, 1)),
      signatureOf(View(values, {4, 4}, {1, 4})),
      signatureOf(View(values, {4, 4, 1, 4})),
      signatureOf(View(values, {4, 3})),
      signatureOf(View(integers, {4, 4})),
      signatureOf(on(kDLCUDA, 0)),
      signatureOf(on(kDLCUDA, 1)),
      signatureOf({}),
      signatureOf(true),
      signatureOf(int64_t{1}),
      signatureOf(1.0),
      signatureOf(0.0),
      signatureOf(-0.0),
      signatureOf(kF32),
      signatureOf(kI32),
  };
  EXPECT_EQ(std::set(different.begin(), different.end()).size(), different.size());
}

} // namespace
} // namespace attile::runtime
