#include "autoscheduler/cost/constants.h"

namespace tw::autoscheduler {
namespace {

constexpr Constants kHopper = {
    .launch = 0.4109,
    .cluster_launch = 0.2912,
    .arithmetic = 0.1915,
    .indexing = 0.3384,
    .dividing = 0.1662,
    .access = 0.2275,
    .special = 1.556,
    .wavefront = 1.249,
    .cache_line = 0.5283,
    .cache_cycle = 1.361,
    .operand_byte = 0.008339,
    .async_byte = 0.01167,
    .tensor = 0.9228,
    .product = 0.1009,
    .load_sector = 0.2149,
    .load_line = 0.2684,
    .store_sector = 0.7486,
    .store_line = 2.447,
    .box_row = 0.9624,
    .window_row = 2.271,
    .filled_byte = 0.03597,
    .cut_byte = 0.02483,
    .block = 263.8,
    .warp = 1.518,
    .l2_load_sector = 0.4356,
    .l2_load_line = 0.2802,
    .l2_store_sector = 1.848,
    .l2_store_line = 0.2894,
    .l2_part_sector = 0.8313,
    .byte_read = 1.042,
    .byte_written = 1.023,
    .byte_skipped = 1.001,
    .byte_cached = 0.1283,
    .run_read = 10.64,
    .run_written = 8.148,
    .split_run = 43.6,
    .instruction_wait = 0.9398,
    .index_wait = 2.726,
    .special_wait = 10.47,
    .access_wait = 0.7672,
    .load_wait = 482.2,
    .load_register = 2.563,
    .copy_wait = 1270,
    .shuffle = 18.51,
    .barrier = 12.34,
    .barrier_warp = 11.53,
    .cluster_barrier = 625.4,
    .drain = 22.3,
    .handover = 26.69,
    .block_start = 345,
    .ring_start = 87.51,
    .cluster_start = 51.08,
    .code = 0.8123,
    .among_units = 2.651,
    .among_warps = 1.063,
    .among_tiles = 2.626,
    .with_copies = 4.887,
    .with_memory = 2.2,
    .per_warp = 0.146,
    .exposed_epilogue = 0.2761,
    .slot_held = 0.8785,
    .ramp = 0.1433,
    .persistent_ramp = 0.0389,
    .cluster_idle = 0.08447,
    .cluster_loss = 0.01564,
    .cluster_step = 39.92,
    .power = 0.1173,
    .l1_crowding = 0.885,
    .l2_crowding = 1.039,
    .base_registers = 9.659,
    .tile_register = 1.278,
    .loaded_register = 0.7897,
    .code_register = 0.5968,
};

}  // namespace

const Constants& constants_for(const sched::Gpu& /*gpu*/) { return kHopper; }

sched::Gpu with_fastest_memory(sched::Gpu gpu) {
  constexpr double kH200 = 4.8e12;
  if (gpu.capability == 90) gpu.bytes_per_second = kH200;
  return gpu;
}

}  // namespace tw::autoscheduler
