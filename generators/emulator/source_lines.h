// Macros that make each call that can take part in a race first tell the emulator its source line,
// which a race report quotes. This text is pasted between the device functions and the kernel.
// clang-format off

#define TILEWRIGHT_LINE tw::emulator::gpu->set_line(__LINE__)
#define load_shared TILEWRIGHT_LINE, load_shared
#define load_shared_if TILEWRIGHT_LINE, load_shared_if
#define store_shared TILEWRIGHT_LINE, store_shared
#define scatter_global TILEWRIGHT_LINE, scatter_global
#define atomic_merge TILEWRIGHT_LINE, atomic_merge
#define copy_async TILEWRIGHT_LINE, copy_async
#define load_matrices TILEWRIGHT_LINE, load_matrices
#define store_matrices TILEWRIGHT_LINE, store_matrices
#define wgmma TILEWRIGHT_LINE, wgmma
#define wgmma_anew TILEWRIGHT_LINE, wgmma_anew
#define pin TILEWRIGHT_LINE, pin
#define tma_load TILEWRIGHT_LINE, tma_load
#define tma_load_multicast TILEWRIGHT_LINE, tma_load_multicast
#define tma_load_im2col TILEWRIGHT_LINE, tma_load_im2col
#define tma_load_im2col_multicast TILEWRIGHT_LINE, tma_load_im2col_multicast
#define tma_store TILEWRIGHT_LINE, tma_store
#define mbarrier_init TILEWRIGHT_LINE, mbarrier_init
#define mbarrier_arrive TILEWRIGHT_LINE, mbarrier_arrive
#define mbarrier_arrive_in_cta TILEWRIGHT_LINE, mbarrier_arrive_in_cta
#define mbarrier_arrive_expect TILEWRIGHT_LINE, mbarrier_arrive_expect
#define mbarrier_arrive_after_copies TILEWRIGHT_LINE, mbarrier_arrive_after_copies
#define mbarrier_wait TILEWRIGHT_LINE, mbarrier_wait

// load_shared_in_cta returns a value, so it is called inside expressions, where the comma operator
// would bind too loosely. The operator ->* also evaluates its left side first, but binds more
// tightly than any arithmetic.
namespace tw::emulator {
struct Then { template <class T> T operator->*(T value) const { return value; } };
}
#define load_shared_in_cta (TILEWRIGHT_LINE, tw::emulator::Then{})->*load_shared_in_cta
