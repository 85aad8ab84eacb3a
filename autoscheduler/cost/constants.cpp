#include "autoscheduler/cost/constants.h"

namespace tw::autoscheduler {
namespace {

constexpr Constants kHopper = {
    .launch = 0.4782,
    .arithmetic = 0.2315,
    .indexing = 0.2967,
    .dividing = 0.08562,
    .access = 0.1539,
    .special = 1.59,
    .wavefront = 1.263,
    .cache_line = 0.3714,
    .cache_cycle = 1.339,
    .operand_byte = 0.008359,
    .async_byte = 0.01142,
    .tensor = 0.9748,
    .product = 0.1001,
    .sector_in = 0.2216,
    .line_in = 0.2215,
    .sector_out = 0.8353,
    .line_out = 2.378,
    .box_row = 0.7538,
    .window_row = 2.738,
    .filled_byte = 0.0178,
    .cut_byte = 0.01765,
    .block = 248.2,
    .warp = 1.299,
    .l2_load_sector = 0.4544,
    .l2_load_line = 0.1542,
    .l2_store_sector = 2.035,
    .l2_store_line = 0.1798,
    .l2_part_sector = 0.657,
    .byte_read = 1.029,
    .byte_written = 0.9435,
    .byte_skipped = 0.7123,
    .byte_cached = 0.05973,
    .run_read = 13.3,
    .run_written = 7.8,
    .split_run = 26.93,
    .instruction_wait = 0.5627,
    .index_wait = 3.305,
    .special_wait = 13.15,
    .access_wait = 0.5382,
    .load_wait = 512,
    .load_register = 1.096,
    .copy_wait = 1168,
    .shuffle = 29.38,
    .barrier = 9.886,
    .barrier_warp = 18.5,
    .cluster_barrier = 753.8,
    .drain = 14.18,
    .handover = 25.91,
    .block_start = 274.4,
    .ring_start = 30.26,
    .cluster_start = 85.9,
    .code = 0.6909,
    .among_units = 3.37,
    .among_warps = 1.026,
    .among_tiles = 2.397,
    .with_copies = 3.295,
    .with_memory = 2.107,
    .with_l2 = 20.56,
    .per_warp = 0.1117,
    .exposed_epilogue = 0.1903,
    .last_wave = 1.114,
    .ramp = 0.1229,
    .persistent_ramp = 0.02451,
    .cluster_idle = 0.05041,
    .cluster_step = 71.58,
    .power = 0.1237,
    .l1_crowding = 1.462,
    .l2_crowding = 1.274,
    .base_registers = 3.515,
    .tile_register = 1.284,
    .loaded_register = 0.5498,
    .code_register = 0.7634,
};

}  // namespace

const Constants& constants_for(const sched::Gpu& /*gpu*/) { return kHopper; }

sched::Gpu with_fastest_memory(sched::Gpu gpu) {
  constexpr double kH200 = 4.8e12;
  if (gpu.capability == 90) gpu.bytes_per_second = kH200;
  return gpu;
}

}  // namespace tw::autoscheduler
