#include "generators/cuda/kernel.h"

#if !TILEWRIGHT_HAS_LOWERING
std::vector<tw::cuda::Kernel> tw::cuda::generate_kernels(const sched::Scheduled& /*scheduled*/) {
  throw BuildError("this build of Tilewright has no GPU lowering.");
}
#endif
