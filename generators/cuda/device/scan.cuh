//! Associative scans. schedules/tile/resources/scan_levels.h describes their levels. Each function
//! scan_* replaces the items of a group by the merge of the items before them, and gives the group's
//! total. `merge(earlier, later)` need not be commutative.

#ifndef TILEWRIGHT_EMULATOR

// These two bypass the L1 cache, so that running blocks see each other's words.
INLINE u64 read_relaxed(const i64* from) {
  u64 word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
  return word;
}

INLINE void write_relaxed(i64* to, u64 word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" :: "l"(to), "l"(word) : "memory");
}

// Increments the low half of `counter`, and returns its previous value.
INLINE u32 take_ticket(i64* counter) {
  u32 ticket;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], 1;" : "=r"(ticket) : "l"(counter) : "memory");
  return ticket;
}

// Ends the kernel with an error after about a minute of polling, rather than hang the device.
INLINE void limit_polls(u32 polls) {
  if (polls >> 27) asm volatile("trap;");
}

#endif

// The number of blocks that started before this one. `slot` is a word of shared memory.
INLINE int ticket_of_block(i64* counter, u32 slot) {
  u32 ticket = 0;
  if (threadIdx.x == 0) ticket = take_ticket(counter), write_shared<4>(slot, &ticket);
  sync_block();
  read_shared<4>(&ticket, slot);
  return ticket;
}

// A tuple, in the words in which it passes between threads.
template <int WORDS> struct ScanItem {
  u32 words[WORDS];
  template <class T> INLINE T get(int at) const {
    if constexpr (sizeof(T) == 8) return from_bits<T>(words[at] | (u64)words[at + 1] << 32);
    else return from_bits<T>(words[at]);
  }
  template <class T> INLINE void set(int at, T value) {
    words[at] = (u32)to_bits<T>(value);
    if constexpr (sizeof(T) == 8) words[at + 1] = to_bits<T>(value) >> 32;
  }
};

template <int W> INLINE ScanItem<W> pick_item(bool first, ScanItem<W> a, const ScanItem<W>& b) {
#pragma unroll
  for (int w = 0; w < W; ++w) a.words[w] = first ? a.words[w] : b.words[w];
  return a;
}

template <int W> INLINE void read_item(ScanItem<W>& item, u32 from) {
#pragma unroll
  for (int w = 0; w < W; ++w) read_shared<4>(item.words + w, from + 4 * w);
}

template <int W> INLINE void write_item(u32 to, const ScanItem<W>& item) {
#pragma unroll
  for (int w = 0; w < W; ++w) write_shared<4>(to + 4 * w, item.words + w);
}

// Scans each run of N / GROUPS items. If INCLUSIVE, an item's result includes that item.
template <bool INCLUSIVE, class Item, int N, int GROUPS, class Merge>
INLINE void scan_registers(Item (&items)[N], Item (&totals)[GROUPS], const Item& identity, Merge merge) {
  constexpr int size = N / GROUPS;
#pragma unroll
  for (int n = 0; n < N; ++n) {
    const Item before = n % size == 0 ? identity : totals[n / size];
    totals[n / size] = n % size == 0 ? items[n] : merge(before, items[n]);
    items[n] = INCLUSIVE ? totals[n / size] : before;
  }
}

//! A butterfly gives every lane its prefix and the total with one shuffle for each round. Both lanes
//! of a pair merge the same operands in the same order, so they get the same bits.
// Scans across SIZE lanes that lie STEP apart.
template <int SIZE, int STEP, bool REVERSE, int W, int N, class Merge>
INLINE void scan_lanes(ScanItem<W> (&items)[N], ScanItem<W> (&totals)[N], const ScanItem<W>& identity, Merge merge) {
#pragma unroll
  for (int mask = STEP; mask < SIZE * STEP; mask *= 2) {
    const bool is_later = ((threadIdx.x & mask) != 0) != REVERSE;
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const ScanItem<W> own = mask == STEP ? items[n] : totals[n];
      ScanItem<W> other;
#pragma unroll
      for (int w = 0; w < W; ++w) other.words[w] = shuffle_xor(own.words[w], mask);
      totals[n] = merge(pick_item(is_later, other, own), pick_item(is_later, own, other));
      items[n] = mask == STEP ? pick_item(is_later, other, identity) : pick_item(is_later, merge(other, items[n]), items[n]);
    }
  }
}

// Writes a thread's items to shared memory for scan_warps. A group's items lie STRIDE bytes apart.
template <int SIZE, int STRIDE, class Item, int N>
INLINE void share_items(const Item (&items)[N], u32 group, int position) {
#pragma unroll
  for (int n = 0; n < N; ++n) write_item(group + (n * SIZE + position) * STRIDE, items[n]);
}

// Scans the SIZE items of each group in shared memory, and keeps the result at `position`.
template <int SIZE, int STRIDE, class Item, int N, class Merge>
INLINE void scan_warps(Item (&items)[N], Item (&totals)[N], u32 group, int position, const Item& identity, Merge merge) {
#pragma unroll
  for (int n = 0; n < N; ++n) {
    items[n] = identity;
    read_item(totals[n], group + n * SIZE * STRIDE);
#pragma unroll
    for (int at = 1; at < SIZE; ++at) {
      Item next;
      read_item(next, group + (n * SIZE + at) * STRIDE);
      items[n] = pick_item(at == position, totals[n], items[n]);
      totals[n] = merge(totals[n], next);
    }
  }
}

// Merges what precedes each group into the results within that group.
template <class Item, int N, int GROUPS, class Merge>
INLINE void prepend_items(Item (&items)[N], const Item (&earlier)[GROUPS], Merge merge) {
#pragma unroll
  for (int n = 0; n < N; ++n) items[n] = merge(earlier[n / (N / GROUPS)], items[n]);
}

//! Each word carries its own flag, so a reader needs no fence between the flag and the value.
// The upper half of a word marks it as published.
template <int W> INLINE void publish_item(i64* to, const ScanItem<W>& item) {
#pragma unroll
  for (int w = 0; w < W; ++w) write_relaxed(to + w, 1ull << 32 | item.words[w]);
}

//! The tiles of a row are the leaves of a tree with 32 children at each node. A tile's slot holds the
//! total of the largest subtree that ends with that tile. What precedes tile 1058 = 1024 + 32 + 2 is
//! thus in the slots 1023, 1055, 1056 and 1057. The order of the merges depends only on the tile's
//! number, so the bits repeat. No total waits for more than one other total on each level below it.
// A whole warp calls this. Publishes `own`, and returns the total of the `tile` earlier tiles.
template <int LEVELS, int W, class Merge>
INLINE ScanItem<W> look_back(i64* slots, i64 tile, const ScanItem<W>& own, const ScanItem<W>& identity, Merge merge) {
  const int lane = threadIdx.x % 32;
  const auto ends_subtree = [&](int level) { return ((tile + 1) & ((32ll << 5 * level) - 1)) == 0; };
  const auto is_earlier = [&](int level) { return lane < (tile >> 5 * level & 31); };
  const auto sibling = [&](int level) { return slots + ((((tile >> 5 * level & ~31) + lane + 1) << 5 * level) - 1) * W; };
  if (lane == 0 && !ends_subtree(0)) publish_item(slots + tile * W, own);
  u64 seen[LEVELS][W];
#pragma unroll
  for (int n = 0; n < LEVELS * W; ++n) {
    seen[n / W][n % W] = is_earlier(n / W) ? read_relaxed(sibling(n / W) + n % W) : 1ull << 32 | identity.words[n % W];
  }
  ScanItem<W> earlier;
#pragma unroll
  for (int level = 0; level < LEVELS; ++level) {
    ScanItem<W> siblings[1], total[1];
#pragma unroll
    for (int w = 0; w < W; ++w) {
      for (u32 polls = 0; seen[level][w] >> 32 == 0; limit_polls(++polls)) seen[level][w] = read_relaxed(sibling(level) + w);
      siblings[0].words[w] = (u32)seen[level][w];
    }
    scan_lanes<32, 1, false>(siblings, total, identity, merge);
    earlier = level == 0 ? total[0] : merge(total[0], earlier);
    if (lane == 0 && ends_subtree(level) && !ends_subtree(level + 1)) publish_item(slots + tile * W, merge(earlier, own));
  }
  return earlier;
}
