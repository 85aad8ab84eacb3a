// Prints a Scan as calls of the functions in device/scan.cuh, one for each level of its tree.
#include <fmt/core.h>

#include <algorithm>

#include "generators/cuda/emit/blocks.h"
#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/analysis/scan_items.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/scan_levels.h"

namespace tw::cuda {
namespace {

using namespace tile;

class ScanPrinter {
 public:
  ScanPrinter(Context& context, const Scan& scan)
      : context_(context),
        out_(context.out),
        scan_(scan),
        tree_(tree_of(scan)),
        rows_{{scan.domain.dims.begin(), scan.domain.dims.begin() + scan.kept}, tree_.rows},
        words_(sched::words_of(scan.combiner)),
        item_(fmt::format("ScanItem<{}>", words_)),
        identity_(context.ids.of("$identity")),
        merge_(context.ids.of("$merge")) {}

  void run() {
    define_combiner();
    const Domain domain{scan_.domain.dims, tree_.layout};
    declare_items(0);
    for_each_vector(context_, domain, 1,
                    [&](const Index& number) { set(element(number), masked_values(domain)); });
    const std::size_t top = tree_.levels.size();
    for (std::size_t level = 0; level < top; ++level) scan_level(level);
    if (!scan_.carries.empty()) carry();
    if (scan_.lookback) look_back(*scan_.lookback);
    if (!scan_.carries.empty() || scan_.lookback) unmerged_.push_back(top);
    merge_down();
    for_each_vector(context_, domain, 1, [&](const Index& number) {
      for (std::size_t n = 0; n < scan_.into.size(); ++n) {
        const Expr place = read_tile(context_.kernel, scan_.into[n], domain.dims);
        out_.line(fmt::format("{} = {};", print(context_, place), get(element(number), n)));
      }
    });
  }

 private:
  /// The array of the items that a thread brings to `level`. The last array has the rows' totals.
  std::string items(std::size_t level) { return context_.ids.of(fmt::format("$items{}", level)); }

  void declare_items(std::size_t level) {
    const int length =
        level < tree_.levels.size() ? tree_.levels[level].items : count(tree_.rows.offset);
    out_.line(fmt::format("{} {}[{}];", item_, items(level), length));
  }

  /// The item of the element in register `number`. Items are always in the order of the scan.
  std::string element(const Index& number) {
    const int length = count(tree_.layout.offset) / count(tree_.rows.offset);
    const Index mirrored = number / length * length + length - 1 - number % length;
    return fmt::format("{}[{}]", items(0), print(context_, scan_.reverse ? mirrored : number));
  }

  std::string total(const Index& row) {
    return fmt::format("{}[{}]", items(tree_.levels.size()), print(context_, row));
  }

  [[nodiscard]] Type type_of(std::size_t component) const {
    return scan_.combiner.identity[component]->type;
  }

  [[nodiscard]] int word_of(std::size_t component) const {
    int word = 0;
    for (std::size_t n = 0; n < component; ++n) word += sched::words_of(type_of(n));
    return word;
  }

  [[nodiscard]] std::string get(const std::string& item, std::size_t component) const {
    return fmt::format("{}.get<{}>({})", item, value_name(type_of(component)), word_of(component));
  }

  void set(const std::string& item, const std::vector<Expr>& values) {
    const std::vector<std::string> texts = print(context_, values);
    for (std::size_t n = 0; n < texts.size(); ++n) {
      out_.line(
          fmt::format("{}.set<{}>({}, {});", item, value_name(type_of(n)), word_of(n), texts[n]));
    }
  }

  /// Defines a variable for each component of `item`, and returns those variables.
  std::vector<Expr> unpack(const std::string& item, const std::string& name) {
    std::vector<Expr> parts;
    for (std::size_t n = 0; n < scan_.into.size(); ++n) {
      parts.push_back(ir::make_variable(type_of(n), fmt::format("${}{}", name, n)));
      const std::string id = print(context_, parts.back());
      out_.definition(id,
                      fmt::format("const {} {} = {};", value_name(type_of(n)), id, get(item, n)));
    }
    return parts;
  }

  void define_combiner() {
    const std::string& earlier = context_.ids.of("$earlier");
    const std::string& later = context_.ids.of("$later");
    out_.line(fmt::format("{} {};", item_, identity_));
    set(identity_, scan_.combiner.identity);
    const std::string head =
        fmt::format("const auto {0} = []({1} {2}, {1} {3})", merge_, item_, earlier, later);
    out_.braces(
        head,
        [&] {
          const std::vector<Expr> a = unpack(earlier, "earlier");
          set(later, ir::combine(scan_.combiner, a, unpack(later, "later")));
          out_.line(fmt::format("return {};", later));
        },
        ";");
  }

  [[nodiscard]] std::vector<Expr> masked_values(const Domain& domain) const {
    std::vector<Expr> values = scan_.values;
    for (int dim = scan_.kept; dim < std::ssize(domain.dims); ++dim) {
      // The padding of a tile lies beyond its dimension's extent, so it needs a wider symbol.
      const Symbol& along = domain.dims[dim];
      const int covered = coverage(*domain.layout, dim);
      if (covered == extent_of(along)) continue;
      mask(values, {{Symbol::axis(along.name(), covered), along.extent()}});
    }
    mask(values, scan_.mask);
    return values;
  }

  void mask(std::vector<Expr>& values, const Conditions& conditions) const {
    for (std::size_t n = 0; n < values.size(); ++n)
      values[n] = ir::make_masked(conditions, values[n], scan_.combiner.identity[n]);
  }

  /// The address of the item `number` in the Scan's shared tile.
  std::string shared_item(const Index& number) {
    return shared_address(context_, scan_.through, number * words_);
  }

  void barrier() { emit(context_, Sync{Sync::Kind::barrier}); }

  /// Merges the prefixes of all levels so far into the elements, from the top down.
  void merge_down() {
    for (; unmerged_.size() > 1; unmerged_.pop_back()) {
      out_.line(fmt::format("prepend_items({}, {}, {});", items(unmerged_.end()[-2]),
                            items(unmerged_.back()), merge_));
    }
  }

  void scan_level(std::size_t n) {
    const ScanLevel& level = tree_.levels[n];
    // One more cheap merge for each element frees the prefixes' registers while the block waits.
    if (level.kind == ScanLevel::Kind::warps && scan_.combiner.kind != ir::Combiner::Kind::custom)
      merge_down();
    unmerged_.push_back(n);
    declare_items(n + 1);
    const std::string arrays = fmt::format("{}, {}", items(n), items(n + 1));
    const std::string combiner = fmt::format("{}, {}", identity_, merge_);
    if (level.kind == ScanLevel::Kind::registers) {
      return out_.line(
          fmt::format("scan_registers<{}>({}, {});", n == 0 && !scan_.exclusive, arrays, combiner));
    }
    if (level.kind == ScanLevel::Kind::lanes) {
      return out_.line(fmt::format("scan_lanes<{}, {}, {}>({}, {});", level.size, level.step,
                                   scan_.reverse, arrays, combiner));
    }
    const Index position = coordinate(level.holders.thread, 0, context_.thread());
    const std::string shape =
        fmt::format("{}, {}", level.size, coverage(level.holders, 1) * words_ * 4);
    const std::string place = fmt::format(
        "{}, {}", shared_item(level.start + coordinate(level.holders.thread, 1, context_.thread())),
        print(context_, scan_.reverse ? level.size - 1 - position : position));
    out_.line(guarded(context_, is_first_replica(context_, level.holders, false),
                      fmt::format("share_items<{}>({}, {});", shape, items(n), place)));
    barrier();
    out_.line(fmt::format("scan_warps<{}>({}, {}, {});", shape, arrays, place, combiner));
  }

  /// Replaces each row's total by its carry, and merges the total into the carry.
  void carry() {
    const Type held = context_.kernel.tiles.at(scan_.carries.front()).type;
    const ir::Combiner combiner =
        held == type_of(0) ? scan_.combiner : ir::make_combiner(scan_.combiner.kind, held);
    for_each_vector(context_, rows_, 1, [&](const Index& row) {
      std::vector<Expr> own = unpack(total(row), "total");
      std::vector<Expr> carries;
      std::vector<Expr> earlier;
      for (std::size_t n = 0; n < own.size(); ++n) {
        carries.push_back(read_tile(context_.kernel, scan_.carries[n], rows_.dims));
        earlier.push_back(ir::make_cast(type_of(n), carries[n]));
        own[n] = ir::make_cast(carries[n]->type, own[n]);
      }
      set(total(row), earlier);
      assign(context_, carries, ir::combine(combiner, carries, own));
    });
  }

  /// Replaces each row's total by the total of the earlier blocks. One warp looks back for each
  /// row, so the totals go to that warp through shared memory, and so do its results.
  void look_back(const Lookback& back) {
    const int rows = static_cast<int>(elements_of(rows_.dims));
    Index row;
    for (const Symbol& dim : rows_.dims) row = row * dim.extent() + dim;
    const Index own = tree_.lookback_start + row;
    for_each_vector(context_, rows_, 1, [&](const Index& number) {
      out_.line(guarded(context_,
                        joined(within_tile(rows_), is_first_replica(context_, tree_.rows, false)),
                        fmt::format("write_item({}, {});", shared_item(own), total(number))));
    });
    barrier();
    const Symbol turn = Symbol::axis("$row", rows);
    const std::string head =
        fmt::format("for (int {0} = {1}; {0} < {2}; {0} += {3})", context_.ids.of(turn.name()),
                    print(context_, Index(context_.warp())), rows, context_.team() / kWarpSize);
    out_.braces(head, [&] {
      Index rest = turn;
      for (std::size_t d = rows_.dims.size(); d-- > 0; rest = rest / rows_.dims[d].extent())
        define(context_, rows_.dims[d], print(context_, rest % rows_.dims[d].extent()));
      look_back_for_row(back, tree_.lookback_start + Index(turn), rows);
    });
    barrier();
    for_each_vector(context_, rows_, 1, [&](const Index& number) {
      out_.line(guarded(context_, within_tile(rows_),
                        fmt::format("read_item({}, {});", total(number), shared_item(own + rows))));
    });
  }

  void look_back_for_row(const Lookback& back, const Index& own, int rows) {
    int levels = 1;
    for (std::int64_t last = ir::range_of(back.tile).max; last >= kWarpSize; last /= kWarpSize)
      ++levels;
    const std::string& item = context_.ids.of("$item");
    const std::string slots = print_sum(context_, context_.parameters.pointer(back.buffer),
                                        1 + back.row * back.tiles * words_);
    out_.line(fmt::format("{} {};", item_, item));
    out_.line(fmt::format("read_item({}, {});", item, shared_item(own)));
    out_.line(guarded(context_, back.mask,
                      fmt::format("{0} = look_back<{1}>({2}, {3}, {0}, {4}, {5});", item, levels,
                                  slots, print(context_, back.tile), identity_, merge_)));
    out_.line(guarded(context_, {{Context::lane(), 1}},
                      fmt::format("write_item({}, {});", shared_item(own + rows), item)));
  }

  Context& context_;
  Writer& out_;
  const Scan& scan_;
  const ScanTree tree_;
  const Domain rows_;
  const int words_;
  const std::string item_;  ///< The C++ type of an item.
  const std::string identity_;
  const std::string merge_;
  std::vector<std::size_t> unmerged_;  ///< The levels whose items still hold results of their own.
};

}  // namespace

void emit(Context& context, const Scan& scan) {
  context.out.braces("", [&] { ScanPrinter(context, scan).run(); });
}

void emit(Context& context, const Ticket& ticket) {
  define(context, ticket.variable,
         fmt::format("ticket_of_block({}, {})", context.parameters.pointer(ticket.buffer),
                     context.ids.of(ticket.through)));
}

}  // namespace tw::cuda
