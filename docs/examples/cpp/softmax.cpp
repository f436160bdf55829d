// Compiles a kernel from text and runs it: on a GPU if there is one, otherwise on the CPU.
#include <attile/attile.h>

#include <cstdio>

constexpr const char *kSource = R"(
@kernel
def softmax(x, temperature=1.0):
    R, C = x.shape
    out = empty((R, C), x.dtype)
    c = arange(C)
    for r in grid(R):
        s = x[r, c] / temperature
        e = exp(s - max(s, over=c))
        out[r, c] = e / sum(e, over=c)
    return out
)";

int main() try {
  const attile::Kernel softmax = attile::Module::compile(kSource).kernel("softmax");

  float values[] = {1, 2, 3, 0, 0, 0};
  int64_t shape[] = {2, 3};
  const DLTensor host = {.data = values,
                         .device = attile::kCpu,
                         .ndim = 2,
                         .dtype = {kDLFloat, 32, 1},
                         .shape = shape};

  const std::vector<attile::GpuInfo> gpus = attile::listGpus();
  const DLDevice device = !gpus.empty() && gpus[0].supported ? DLDevice{kDLCUDA, 0} : attile::kCpu;
  const attile::Tensor x = attile::Tensor::copyOf(host, device);

  const std::vector<attile::Output> outputs = softmax({x.view(), 0.5});

  const attile::Tensor result = attile::Tensor::copyOf(outputs[0].view, attile::kCpu);
  const auto *p = static_cast<const float *>(result.view().data);
  for (int row = 0; row < shape[0]; ++row, p += shape[1])
    std::printf("%.3f %.3f %.3f\n", p[0], p[1], p[2]);
} catch (const attile::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
