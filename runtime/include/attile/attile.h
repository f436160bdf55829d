// Attile's C++ API. Everything in it may be called from any thread, and throws `attile::Error`.
//
//   attile::Kernel causal = attile::Module::load("attention").kernel("causal");
//   std::vector<attile::Output> outputs = causal({q, k, v}, {.stream = stream});
#pragma once

#include <attile/error.h>
#include <attile/kernel.h>
#include <attile/system.h>
#include <attile/tensor.h>
