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

KernelSignature signatureOf(KernelSignature kernel, const Derivation &derivation) {
  if (derivation.pass == Derivation::Pass::Backward)
    kernel.name += "_backward";
  for (const std::string &name : derivation.added)
    kernel.parameters.push_back({name, std::monostate()});
  return kernel;
}

void checkDerivable(const Kernel::State &kernel, llvm::ArrayRef<Argument> arguments) {
  for (const size_t position : kernel.derivation.wanted)
    if (const auto *tensor = std::get_if<TensorArgument>(&arguments[position]);
        !tensor || tensor->type > ElementType::E5M2)
      fail("argument '{}' of {} is not a tensor of floats, so it has no gradient",
           kernel.parameters[position].name, kernel.original.name);
  for (size_t position = kernel.original.parameters.size(); position < arguments.size(); ++position)
    if (!std::holds_alternative<TensorArgument>(arguments[position]) &&
        !std::holds_alternative<std::monostate>(arguments[position]))
      fail("argument '{}' of {} must be a tensor or None", kernel.parameters[position].name,
           kernel.signature.name);
}

std::vector<Output> withSaved(std::vector<Output> outputs, size_t saved) {
  for (Output &output : std::span(outputs).last(saved))
    output.isSaved = true;
  return outputs;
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

Kernel::State::State(SourceModule source, const KernelSignature &original, Derivation derivation)
    : source(std::move(source)), original(original), derivation(std::move(derivation)),
      signature(signatureOf(original, this->derivation)),
      parameters(describeParameters(signature)) {}

std::shared_ptr<const Variant> Kernel::State::variantFor(llvm::ArrayRef<Argument> arguments,
                                                         bool deterministic) {
  std::string argumentClass = signature.classOf(arguments);
  // Only a backward pass is derived differently for it.
  deterministic &= derivation.pass == Derivation::Pass::Backward;
  argumentClass += static_cast<char>(deterministic);
  const std::scoped_lock lock(variantsMutex);
  const auto found = llvm::find_if(variants, [&](const auto &variant) {
    return variant->argumentClass == argumentClass && variant->specialization->accepts(arguments);
  });
  if (found != variants.end()) {
    variants.splice(variants.begin(), variants, found);
    return variants.front();
  }
  checkDerivable(*this, arguments);
  Derivation asked = derivation;
  asked.deterministic = deterministic;
  auto specialization = valueOrThrow(Specialization::create(source, original, arguments, asked));
  if (variants.size() == kMostVariants)
    variants.pop_back();
  return variants.emplace_front(std::make_shared<Variant>(signature.name, std::move(argumentClass),
                                                          std::move(specialization)));
}

std::shared_ptr<Kernel::State> Kernel::State::derive(Derivation wanted) {
  const std::scoped_lock lock(derivedMutex);
  for (const std::shared_ptr<State> &known : derived)
    if (known->derivation == wanted)
      return known;
  return derived.emplace_back(std::make_shared<State>(source, original, std::move(wanted)));
}

std::vector<Output> Kernel::State::run(const Call &call, const CallOptions &options,
                                       CallEffects &effects) {
  const PlanKey key(call, options);
  std::shared_ptr<PlannedCall> planned = plans.find(key.bytes());
  if (!planned) {
    const std::vector<Argument> arguments = call.arguments();
    Gpu *gpu = call.place(options.device);
    const std::shared_ptr<const Variant> variant = variantFor(arguments, options.deterministic);
    effects = variant->effects();
    const size_t saved = variant->specialization->savedResults();
    if (!gpu)
      return withSaved(runOnCpu(*variant->specialization, call, options).outputs, saved);

    const Program &program =
        variant->decide(arguments, Destination(*gpu), options.schedule, options.deterministic)
            .runnable();
    Plan plan = valueOrThrow(program.manifest.plan(arguments, gpu->target().multiprocessors));
    planned = std::make_shared<PlannedCall>(*gpu, program, std::move(plan), call.size());
    planned->effects = effects;
    planned->savedResults = saved;
    plans.insert(key.bytes(), planned);
  }
  effects = planned->effects;
  return withSaved(runOnGpu(*planned, call, options), planned->savedResults);
}

} // namespace attile
