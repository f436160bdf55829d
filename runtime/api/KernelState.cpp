#include "runtime/api/KernelState.h"

#include "runtime/Errors.h"

namespace attile {

using namespace runtime;

namespace {

std::vector<ParameterInfo> describeParameters(const KernelSignature &signature) {
  std::vector<ParameterInfo> parameters;
  for (const KernelParameter &parameter : signature.parameters) {
    parameters.push_back({.name = parameter.name});
    if (parameter.defaultValue)
      parameters.back().defaultValue = toInput(*parameter.defaultValue);
  }
  return parameters;
}

/// Everything but addresses that the launches of a call depend on.
class PlanKey {
public:
  PlanKey(const Call &call, const CallOptions &options) {
    words.push_back(static_cast<int64_t>(options.device));
    // With no tensor to say which GPU, it is the thread's.
    if (options.device == Device::Cuda && !call.device())
      words.front() |= int64_t{Gpu::current().device().device_id} << 8;
    words.push_back(tuningEpoch());
    words.push_back(options.deterministic);
    call.appendSignature(words);
    words.append(options.schedule.begin(), options.schedule.end());
  }

  llvm::StringRef bytes() const {
    return {reinterpret_cast<const char *>(words.data()), words.size_in_bytes()};
  }

private:
  llvm::SmallVector<int64_t, 256> words;
};

} // namespace

Kernel::State::State(SourceModule source, const KernelSignature &signature)
    : source(std::move(source)), signature(signature), parameters(describeParameters(signature)) {}

std::shared_ptr<const Variant> Kernel::State::variantFor(llvm::ArrayRef<Argument> arguments) {
  std::string argumentClass = signature.classOf(arguments);
  const std::scoped_lock lock(variantsMutex);
  const auto found = llvm::find_if(variants, [&](const auto &variant) {
    return variant->argumentClass == argumentClass && variant->specialization->accepts(arguments);
  });
  if (found != variants.end()) {
    variants.splice(variants.begin(), variants, found);
    return variants.front();
  }
  auto specialization = valueOrThrow(Specialization::create(source, signature, arguments));
  if (variants.size() == kMostVariants)
    variants.pop_back();
  return variants.emplace_front(std::make_shared<Variant>(signature.name, std::move(argumentClass),
                                                          std::move(specialization)));
}

std::vector<Output> Kernel::State::run(const Call &call, const CallOptions &options,
                                       bool &returnsTuple) {
  const PlanKey key(call, options);
  std::shared_ptr<PlannedCall> planned = plans.find(key.bytes());
  if (!planned) {
    const std::vector<Argument> arguments = call.arguments();
    Gpu *gpu = call.place(options.device);
    const std::shared_ptr<const Variant> variant = variantFor(arguments);
    returnsTuple = variant->specialization->returnsTuple();
    if (!gpu)
      return runOnCpu(*variant->specialization, call, options).outputs;

    const Program &program =
        variant->decide(arguments, Destination(*gpu), options.schedule).runnable();
    Plan plan = valueOrThrow(program.manifest.plan(arguments, gpu->target().multiprocessors));
    planned = std::make_shared<PlannedCall>(*gpu, program, std::move(plan), call.size());
    planned->returnsTuple = returnsTuple;
    plans.insert(key.bytes(), planned);
  }
  returnsTuple = planned->returnsTuple;
  return runOnGpu(*planned, call, options);
}

} // namespace attile
