#include "autoscheduler/cost/constants.h"

namespace tw::autoscheduler {
namespace {

constexpr Constants kHopper = {
    .launch = 0.4146,
    .cluster_launch = 0.2774,
    .arithmetic = 0.1766,
    .indexing = 0.3283,
    .dividing = 0.1727,
    .access = 0.2175,
    .special = 1.579,
    .wavefront = 1.267,
    .cache_line = 0.5852,
    .cache_cycle = 1.301,
    .operand_byte = 0.008285,
    .async_byte = 0.01157,
    .tensor = 0.8919,
    .product = 0.1021,
    .load_sector = 0.1887,
    .load_line = 0.2534,
    .store_sector = 0.699,
    .store_line = 2.47,
    .box_row = 0.9949,
    .window_row = 2.332,
    .filled_byte = 0.03364,
    .cut_byte = 0.02448,
    .block = 256.7,
    .warp = 1.515,
    .l2_load_sector = 0.4514,
    .l2_load_line = 0.2741,
    .l2_store_sector = 1.822,
    .l2_store_line = 0.299,
    .l2_part_sector = 0.8073,
    .byte_read = 1.028,
    .byte_written = 1.007,
    .byte_skipped = 0.9996,
    .byte_cached = 0.129,
    .run_read = 10.13,
    .run_written = 8.074,
    .split_run = 44.06,
    .instruction_wait = 0.8277,
    .index_wait = 2.579,
    .special_wait = 10.85,
    .access_wait = 0.7706,
    .load_wait = 477.6,
    .load_register = 2.44,
    .copy_wait = 1219,
    .shuffle = 18.87,
    .barrier = 12.65,
    .barrier_warp = 11.8,
    .cluster_barrier = 581.4,
    .drain = 21.87,
    .handover = 26.5,
    .block_start = 319.4,
    .ring_start = 86.99,
    .cluster_start = 49.72,
    .code = 0.7985,
    .among_units = 2.621,
    .among_warps = 1.045,
    .among_tiles = 2.527,
    .with_copies = 4.3,
    .with_memory = 2.123,
    .per_warp = 0.1369,
    .exposed_epilogue = 0.2632,
    .slot_held = 0.8453,
    .ramp = 0.1538,
    .persistent_ramp = 0.03871,
    .cluster_idle = 0.09566,
    .cluster_loss = 0.01452,
    .cluster_step = 38.68,
    .power = 0.1375,
    .l1_crowding = 1.112,
    .l2_crowding = 1.03,
    .base_registers = 9.399,
    .tile_register = 1.246,
    .loaded_register = 0.676,
    .code_register = 0.6514,
};

}  // namespace

const Constants& constants_for(const sched::Gpu& /*gpu*/) { return kHopper; }

sched::Gpu with_fastest_memory(sched::Gpu gpu) {
  constexpr double kH200 = 4.8e12;
  if (gpu.capability == 90) gpu.bytes_per_second = kH200;
  return gpu;
}

}  // namespace tw::autoscheduler
