#include "autoscheduler/cost/constants.h"

namespace tw::autoscheduler {
namespace {

constexpr Constants kHopper = {
    .launch = 0.4036,
    .cluster_launch = 0.3082,
    .arithmetic = 0.185,
    .indexing = 0.3314,
    .dividing = 0.1653,
    .access = 0.2244,
    .special = 1.54,
    .wavefront = 1.23,
    .cache_line = 0.5265,
    .cache_cycle = 1.343,
    .operand_byte = 0.008469,
    .async_byte = 0.01171,
    .tensor = 0.9109,
    .product = 0.1002,
    .sector_in = 0.2062,
    .line_in = 0.271,
    .sector_out = 0.7337,
    .line_out = 2.415,
    .box_row = 0.9424,
    .window_row = 2.033,
    .filled_byte = 0.03794,
    .cut_byte = 0.02252,
    .block = 260.4,
    .warp = 1.516,
    .l2_load_sector = 0.4184,
    .l2_load_line = 0.2666,
    .l2_store_sector = 1.855,
    .l2_store_line = 0.2984,
    .l2_part_sector = 0.7819,
    .byte_read = 1.036,
    .byte_written = 1.016,
    .byte_skipped = 1.019,
    .byte_cached = 0.1267,
    .run_read = 10.65,
    .run_written = 8.402,
    .split_run = 43.9,
    .instruction_wait = 0.8807,
    .index_wait = 2.736,
    .special_wait = 10.93,
    .access_wait = 0.7749,
    .load_wait = 506.6,
    .load_register = 2.516,
    .copy_wait = 1276,
    .shuffle = 18.54,
    .barrier = 12.27,
    .barrier_warp = 11.35,
    .cluster_barrier = 629.8,
    .drain = 22.51,
    .handover = 25.74,
    .block_start = 329.6,
    .ring_start = 86.45,
    .cluster_start = 50.58,
    .code = 0.853,
    .among_units = 2.619,
    .among_warps = 1.087,
    .among_tiles = 2.595,
    .with_copies = 4.489,
    .with_memory = 2.109,
    .per_warp = 0.1501,
    .exposed_epilogue = 0.2575,
    .slot_held = 0.8404,
    .ramp = 0.1498,
    .persistent_ramp = 0.0387,
    .cluster_idle = 0.09876,
    .cluster_step = 41.48,
    .power = 0.1178,
    .l1_crowding = 0.8735,
    .l2_crowding = 1.031,
    .base_registers = 9.923,
    .tile_register = 1.238,
    .loaded_register = 0.8037,
    .code_register = 0.6056,
};

}  // namespace

const Constants& constants_for(const sched::Gpu& /*gpu*/) { return kHopper; }

sched::Gpu with_fastest_memory(sched::Gpu gpu) {
  constexpr double kH200 = 4.8e12;
  if (gpu.capability == 90) gpu.bytes_per_second = kH200;
  return gpu;
}

}  // namespace tw::autoscheduler
