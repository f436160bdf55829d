// Loading kernels, calling them, and looking at what they compile to.
#pragma once

#include <attile/tensor.h>

#include <functional>
#include <initializer_list>
#include <limits>
#include <string>
#include <variant>
#include <vector>

namespace attile {

/// One argument of a call. `std::monostate` is `None`. A view, with its `shape` and `strides`, is
/// borrowed for the call alone; null `strides` mean contiguous.
using Input = std::variant<std::monostate, bool, int64_t, double, DLDataType, DLTensor>;

struct NamedInput {
  std::string_view name;
  Input value;
};

/// The arguments of a call, borrowed: positional ones, then named ones, bound as in Python.
struct Inputs {
  Inputs(std::span<const Input> positional = {}, std::span<const NamedInput> named = {})
      : positional(positional), named(named) {}
  Inputs(std::initializer_list<Input> positional) : positional(positional) {}

  std::span<const Input> positional;
  std::span<const NamedInput> named;
};

/// One tensor that a kernel returns. Exactly one of `tensor`, `parameter` and `earlier` is set.
struct Output {
  /// Valid as long as whatever owns the tensor.
  DLTensor view;
  /// The owner, if the call allocated it.
  Tensor tensor;
  /// If the kernel returned an argument: which of `Kernel::parameters()`. Otherwise -1.
  int parameter = -1;
  /// If the kernel returned one new tensor twice: the output that owns it. Otherwise -1.
  int earlier = -1;
  /// Whether a `Kernel::forward` returns it only for the backward pass. Such outputs come last.
  bool isSaved = false;
};

/// One tensor that a call would return. The last three members are those of `Output`.
struct OutputInfo {
  DLDataType type;
  std::vector<int64_t> shape;
  /// Of an allocation: the same sizes as Python expressions, such as "(q.shape[1] + n)".
  std::vector<std::string> formulas;
  int parameter = -1, earlier = -1;
  bool isSaved = false;
};

/// What a framework needs to know of a call, besides its outputs.
struct CallEffects {
  /// As opposed to one tensor or nothing.
  bool returnsTuple = false;
  /// Which of `Kernel::parameters()` it stores to.
  std::vector<int> written;
};

/// What a call would do, for a framework that plans ahead.
struct CallInfo : CallEffects {
  std::vector<OutputInfo> outputs;
  /// Python expressions. All but `shape` holds for other sizes and integers that meet them.
  std::vector<std::string> conditions;
};

enum class Device : uint8_t {
  /// Wherever the tensors are; the CPU if there are none.
  Auto,
  /// The evaluator, on CPU tensors.
  Cpu,
  Cuda,
  /// The GPU route on CPU tensors, with the tests' PTX interpreter as its driver. It exists only in
  /// a build tree with tests.
  Emulator,
};

struct CallOptions {
  Stream stream = nullptr;
  /// Null means `Tensor::empty`.
  TensorAllocator *allocator = nullptr;
  Device device = Device::Auto;
  /// Settings that override the compiler's schedule, such as "j=64,stages=3".
  std::string_view schedule;
  /// Whether gradients must repeat bit for bit, and a row's bits may not depend on its batch.
  bool deterministic = false;
};

struct ParameterInfo {
  std::string name;
  std::optional<Input> defaultValue;
};

/// What to compile for when nothing runs. Tensors are then descriptions on any device: only the
/// alignment of `data` matters (null is aligned).
struct InspectOptions {
  /// Empty means that of the GPU that holds the tensors, or else "sm_90a". Only a GPU has tunings.
  std::string_view arch;
  std::string_view schedule;
  /// Whether `ir` says which source line each part comes from.
  bool places = false;
  /// Whether `explain` may read, in the order of `stream`, the tensors that masks depend on.
  bool readsTensors = false;
  Stream stream = nullptr;
  /// `Device::Emulator` stands in for the GPU. Other values change nothing.
  Device device = Device::Auto;
  bool deterministic = false;
};

/// A tile size or another setting of a schedule.
struct Setting {
  std::string name;
  int64_t value = 0;
  std::string meaning;
};

/// What the compiled code does with the tiles of one masked loop.
struct TileMap {
  /// "file:line:column".
  std::string place;
  /// Such as "i=128". `rows` is empty if they are not tiles.
  std::string rows, columns;
  /// Why the members below are empty, if they are.
  std::string problem;
  /// The shares of tiles that never run, that evaluate a mask, and that run without one.
  double skipped = 0, partial = 0, full = 0;
  /// Whether only some runs of the loop were looked at.
  bool isSampled = false;
  /// '.' is skipped and '#' is full. '+' is partial, or stands for several unlike tiles.
  std::vector<std::string> picture;
};

/// What the compiler chose for some arguments.
struct CompileReport {
  std::string kernel, arch;
  /// In the form that `CallOptions::schedule` takes.
  std::string schedule;
  /// The same, for each top-level grid.
  std::vector<std::vector<Setting>> settings;
  /// If tuning chose the schedule: the card and the class of shapes.
  std::string tunedFor;
  /// Each other schedule that was compiled, and on the next lines why it does not run.
  std::vector<std::string> passedOver;
  /// Blocks, shared memory, registers and spills.
  std::string resources;
  /// Each optimisation that declined, with its place and its reason.
  std::vector<std::string> remarks;
  std::vector<TileMap> tileMaps;

  /// All of it, as `attile explain` prints it.
  ATTILE_API std::string str() const;
};

/// One schedule that tuning tried.
struct Trial {
  std::string schedule;
  /// For one call.
  double seconds = std::numeric_limits<double>::infinity();
  /// Why it could not run. Usually empty.
  std::string error;
};

struct TuneOptions {
  /// No new schedule is tried after this long.
  double seconds = 30;
  /// Whether to draw a progress bar, if standard error is a terminal.
  bool showProgress = true;
  /// Called on the caller's thread. If it throws, tuning ends and remembers nothing.
  std::function<void(const Trial &)> afterTrial;
};

struct TuneReport {
  /// The schedule that such calls use from now on, and the one that they used.
  Trial best, before;
  /// The fastest first.
  std::vector<Trial> trials;
  /// The card and the class of shapes.
  std::string tunedFor;
  /// If not empty, why only this process will know the result.
  std::string cacheProblem;
};

/// How one tensor that a call wrote differs from the evaluator's.
struct Comparison {
  /// "result0", "result1", ..., "grad_NAME", or the name of an argument that the kernel stores to.
  std::string name;
  int64_t elements = 0, compared = 0, wrong = 0;
  /// The largest difference, and the root mean square difference over that of the reference.
  double maxError = 0, relativeError = 0;
  /// The largest `relativeError` that passes. It follows from the type, and the kernel's own casts.
  double tolerance = 0;
  bool passed = true;
};

struct CheckReport {
  std::vector<Output> outputs;
  std::vector<Comparison> comparisons;
  /// Whether some elements were left out: the call is large, or the kernel never stores them.
  bool sampled = false;
  bool passed = true;
};

/// Seconds of device time for one call.
struct Timing {
  double median = 0, fastest = 0, slowest = 0;
  int64_t calls = 0;
};

/// A handle to one kernel. Copies share its caches and keep its module alive.
class ATTILE_API Kernel {
public:
  const std::string &name() const;
  const std::string &docstring() const;
  std::span<const ParameterInfo> parameters() const;

  /// Runs the kernel, compiling it first if these arguments need that. On a GPU this queues work on
  /// the stream and returns. It sets `effects`, if given.
  std::vector<Output> operator()(Inputs inputs, const CallOptions &options = {},
                                 CallEffects *effects = nullptr) const;

  /// Tensors are only descriptions, and nothing runs.
  CallInfo describe(Inputs inputs) const;

  /// The forward pass of the gradients of the parameters named in `wanted`, which must get float
  /// tensors: a kernel that also returns what its backward pass reads.
  Kernel forward(std::span<const std::string> wanted) const;
  /// Of a `forward` kernel that gave so many outputs of each kind. It takes that call's arguments,
  /// then `saved0`, ..., then `grad_result0`, ..., which are `None`, meaning zero, by default. It
  /// returns the wanted gradients in the order of the parameters.
  Kernel backward(size_t results, size_t saved) const;

  /// Makes one call, waits for it, and compares all that it wrote with the evaluator's results.
  CheckReport check(Inputs inputs, const CallOptions &options = {}) const;

  /// Calls the kernel again and again for about `seconds`. On a GPU it times replays of a CUDA
  /// graph with events, on a stream of its own; elsewhere it reads the clock.
  Timing time(Inputs inputs, const CallOptions &options = {}, double seconds = 0.5) const;

  /// Times many schedules, and remembers the fastest for later calls on this card with like shapes
  /// and the same overrides, in any process. The caller's tensors do not change.
  TuneReport tune(Inputs inputs, const CallOptions &callOptions = {},
                  const TuneOptions &options = {}) const;

  /// The text of one stage: tile, fused, warp, llvm, ptx or sass, under the schedule that a call
  /// would use. Needs no GPU.
  std::string ir(Inputs inputs, std::string_view stage, const InspectOptions &options = {}) const;

  /// One web page with the source and all stages side by side. Needs no GPU.
  std::string html(Inputs inputs, const InspectOptions &options = {}) const;

  /// Compiles without running. Needs no GPU.
  CompileReport explain(Inputs inputs, const InspectOptions &options = {}) const;

  class State;

private:
  friend class Module;
  explicit Kernel(std::shared_ptr<State> state) : state(std::move(state)) {}

  std::shared_ptr<State> state;
};

/// A parsed source file with its imports. Loading compiles nothing and leaves CUDA untouched.
class ATTILE_API Module {
public:
  /// Reads a path, or a name from the built-in library such as "attention".
  static Module load(const std::string &pathOrName);
  /// `text` may be indented as a whole. Errors count its lines from `firstLine` of `path`, and
  /// imports are looked for beside that file.
  static Module compile(std::string_view text, const std::string &path = "<text>",
                        unsigned firstLine = 1);
  static std::vector<std::string> libraryNames();

  /// In the order of the source.
  std::vector<std::string> kernelNames() const;
  /// An empty name means the only kernel. The error lists the kernels that exist.
  Kernel kernel(std::string_view name = {}) const;

private:
  struct State;
  explicit Module(std::shared_ptr<State> state) : state(std::move(state)) {}

  std::shared_ptr<State> state;
};

} // namespace attile
