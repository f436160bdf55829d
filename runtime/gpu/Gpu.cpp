#include "runtime/gpu/Gpu.h"

#include "runtime/Errors.h"

namespace attile::runtime {
namespace {

int handleOf(const cuda::Driver &driver, int ordinal) {
  int count = 0, handle = 0;
  driver.deviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count)
    fail("there is no GPU {}: the driver sees {}", ordinal, count);
  driver.deviceGet(&handle, ordinal);
  return handle;
}

int attributeOf(const cuda::Driver &driver, int handle, cuda::DeviceAttribute attribute) {
  int value = 0;
  driver.deviceGetAttribute(&value, attribute, handle);
  return value;
}

} // namespace

GpuInfo describeGpu(const cuda::Driver &driver, int ordinal) {
  const int handle = handleOf(driver, ordinal);
  std::array<char, 256> name = {};
  driver.deviceGetName(name.data(), name.size() - 1, handle);
  size_t memoryBytes = 0;
  driver.deviceTotalMem(&memoryBytes, handle);
  const int major = attributeOf(driver, handle, cuda::DeviceAttribute::Major);
  const int minor = attributeOf(driver, handle, cuda::DeviceAttribute::Minor);
  return {.name = name.data(),
          .major = major,
          .minor = minor,
          .multiprocessors = attributeOf(driver, handle, cuda::DeviceAttribute::Multiprocessors),
          .memoryBytes = static_cast<int64_t>(memoryBytes),
          .supported = major == 9 && minor == 0};
}

Gpu::Gpu(const cuda::Driver &driver, DLDevice place)
    : driver(driver), faults(driver), place(place), info(describeGpu(driver, place.device_id)) {
  const int handle = handleOf(driver, place.device_id);
  described.multiprocessors = info.multiprocessors;
  described.sharedBytes = attributeOf(driver, handle, cuda::DeviceAttribute::SharedBytes);
  driver.primaryCtxRetain(&context, handle);
}

Gpu &Gpu::withOrdinal(int ordinal) {
  static std::mutex mutex;
  static auto &gpus = *new std::map<int, Gpu *>;
  const std::scoped_lock lock(mutex);
  Gpu *&gpu = gpus[ordinal];
  if (!gpu)
    gpu = new Gpu(cuda::Driver::nvidia(), {kDLCUDA, ordinal});
  return *gpu;
}

Gpu &Gpu::current() {
  int ordinal = 0;
  const bool hasContext = cuda::Driver::nvidia().ctxGetDevice.attempt(&ordinal) == cuda::kSuccess;
  return withOrdinal(hasContext ? ordinal : 0);
}

Gpu &Gpu::emulator() {
  static Gpu &gpu = *new Gpu(cuda::Driver::emulator(), kCpu);
  return gpu;
}

Gpu::Scope::Scope(const Gpu &gpu) {
  cuda::Context current = nullptr;
  gpu.driver.ctxGetCurrent(&current);
  if (current == gpu.context)
    return;
  gpu.driver.ctxPushCurrent(gpu.context);
  pushedOn = &gpu.driver;
}

Gpu::Scope::~Scope() {
  cuda::Context popped = nullptr;
  if (pushedOn)
    pushedOn->ctxPopCurrent.attempt(&popped);
}

Gpu::SetupScope::SetupScope(const Gpu &gpu) : scope(gpu), driver(gpu.driver) {
  driver.exchangeCaptureMode(&mode);
}

Gpu::SetupScope::~SetupScope() { driver.exchangeCaptureMode.attempt(&mode); }

const Target &Gpu::target() const {
  if (!info.supported)
    fail("GPU {} ({}) has compute capability {}.{}, but Attile compiles only for 9.0 (Hopper, such "
         "as the H100); CPU tensors run on any machine",
         place.device_id, info.name, info.major, info.minor);
  return described;
}

cuda::Module Gpu::load(const Program &program) const {
  std::string log(4096, '\0');
  std::array options = {cuda::JitOption::ErrorLog, cuda::JitOption::ErrorLogBytes};
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  cuda::Module module = nullptr;
  auto attempt = [&](const std::string &image) {
    return driver.moduleLoadDataEx.attempt(&module, image.c_str(), options.size(), options.data(),
                                           values.data());
  };
  // A driver older than the assembler may refuse the cubin, yet compile the PTX.
  if (!program.cubin.empty() && attempt(program.cubin) == cuda::kSuccess)
    return module;
  if (const cuda::Result result = attempt(program.ptx); result != cuda::kSuccess)
    raise(fmt::format("the driver cannot load the kernel: {}\n{}", driver.explain(result),
                      log.c_str()));
  return module;
}

cuda::Function Gpu::function(const Program &program, const std::string &name,
                             uint32_t sharedBytes) {
  const std::scoped_lock lock(mutex);
  cuda::Module &module = modules[&program];
  if (!module)
    module = load(program);
  cuda::Function function = nullptr;
  driver.moduleGetFunction(&function, module, name.c_str());
  if (uint32_t &limit = sharedLimits[function]; limit < sharedBytes) {
    driver.funcSetAttribute(function, cuda::FunctionAttribute::MaxDynamicSharedBytes,
                            static_cast<int>(sharedBytes));
    limit = sharedBytes;
  }
  return function;
}

void *Gpu::allocate(size_t bytes, Stream stream) const {
  const Scope scope(*this);
  void *data = nullptr;
  const cuda::Result result = driver.memAllocAsync.attempt(&data, bytes, stream);
  if (result != cuda::kSuccess && result != cuda::kOutOfMemory)
    fail("cannot allocate on GPU {}: {}", place.device_id, driver.explain(result));
  return result == cuda::kSuccess ? data : nullptr;
}

void Gpu::release(void *data, Stream stream) const noexcept {
  // Not a `Scope`, which would throw once the driver has shut down at exit.
  if (driver.ctxPushCurrent.attempt(context) != cuda::kSuccess)
    return;
  driver.memFreeAsync.attempt(data, stream);
  cuda::Context popped = nullptr;
  driver.ctxPopCurrent.attempt(&popped);
}

void Gpu::synchronize(Stream stream) {
  const Scope scope(*this);
  driver.streamSynchronize(stream);
  faults.report();
}

} // namespace attile::runtime
