// Symbols, indices and expressions are the rows of "nodes", and refer to earlier rows by number:
//   ["size", name, min, max, multiple]    ["axis", name, extent]    ["opaque", value]
//   ["sum", offset, [[coefficient, factor...]...]]     ["div" | "mod" | "min" | "max", a, b]
//   ["constant", type, digits]    ["index", index]    ["variable", type, name]
//   ["read", type, tensor, component, [index...], fill, where]
//   ["apply", type, op, [arg...], where]
#include "dsl/ir/serialise.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "dsl/ir/check.h"
#include "dsl/ir/hash.h"
#include "dsl/ir/limits.h"
#include "dsl/ir/parse_number.h"

namespace tw::ir {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormat = "tilewright-pipeline";
constexpr int kVersion = 2;
// Each version only adds to the one before, so one reader serves them all. A key for caches and
// tuning records names the first version, so that a new version leaves the keys as they are.
constexpr int kFirstVersion = 1;
// In the order of Atom::Kind.
constexpr std::array kAtomNames = {"symbol", "div", "mod", "min", "max", "opaque"};

// The reader recurses over nested JSON, so its depth is limited. docs/limits.md lists this limit.
constexpr int kMaxJsonDepth = 32;

// Replaces invalid UTF-8 instead of throwing, since a source file's path may contain any bytes.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Hashes every field but "checksum", so that a corrupted digit cannot load as another algorithm.
std::string checksum_of(Json json) {
  json.erase("checksum");
  return fmt::format("{:016x}", fnv1a(dump(json)));
}

// The format has no floating-point JSON numbers. They are refused up front, because converting one
// to an integer could overflow.
bool has_a_real(const Json& json) {
  if (!json.is_structured()) return json.is_number_float();
  return std::ranges::any_of(json, has_a_real);
}

// Returns a value that is not an object if the text is not JSON, is nested too deeply or contains a
// floating-point number.
Json parse(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t n = 0; n < text.size(); ++n) {
    if (text[n] == '"') in_string = !in_string;
    if (in_string) {
      if (text[n] == '\\') ++n;
    } else if (text[n] == '[' || text[n] == '{') {
      if (++depth > kMaxJsonDepth) return nullptr;
    } else if (text[n] == ']' || text[n] == '}') {
      --depth;
    }
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (has_a_real(json)) return nullptr;
  return json;
}

class Writer {
 public:
  explicit Writer(Locations locations) : locations_(locations) {}

  Json write(const Program& program) {
    const int version = locations_ == Locations::keep ? kVersion : kFirstVersion;
    Json json = {{"format", kFormat}, {"version", version}, {"name", program.name}};
    json["dims"] = list(program.dims);
    json["typical_sizes"] = program.typical_sizes;
    json["inputs"] = list(program.inputs);
    json["scalars"] = list(program.scalars);
    json["definitions"] = list(program.definitions);
    json["outputs"] = list(program.outputs);
    json["requirements"] = list(program.requirements);
    if (!program.custom_gradients.empty())
      json["custom_gradients"] = list(program.custom_gradients);
    json["nodes"] = nodes_;
    json["files"] = files_;
    return json;
  }

 private:
  template <class Item>
  Json list(const std::vector<Item>& items) {
    Json json = Json::array();
    for (const Item& item : items) json.push_back(write(item));
    return json;
  }

  Json row(const Json& cells) {
    const auto [found, added] = rows_.emplace(dump(cells), nodes_.size());
    if (added) nodes_.push_back(cells);
    return found->second;
  }

  Json write(const SourceLocation& where) {
    if (locations_ == Locations::drop || where.file.empty()) return nullptr;
    const auto file =
        static_cast<std::size_t>(std::ranges::find(files_, where.file) - files_.begin());
    if (file == files_.size()) files_.push_back(where.file);
    return Json::array({file, where.line});
  }

  Json write(const Symbol& symbol) {
    if (symbol.is_axis()) return row({"axis", symbol.name(), write(symbol.extent())});
    return row(
        {"size", symbol.name(), symbol.range().min, symbol.range().max, symbol.multiple_of()});
  }

  Json write(const Atom& atom) {
    if (atom.symbol) return write(*atom.symbol);
    if (atom.value) return row({"opaque", write(atom.value)});
    return row({kAtomNames.at(static_cast<std::size_t>(atom.kind)), write(atom.operands[0]),
                write(atom.operands[1])});
  }

  Json write(const Term& term) {
    Json cells = list(term.factors);
    cells.insert(cells.begin(), term.coefficient);
    return cells;
  }

  Json write(const Index& index) {
    if (const auto symbol = index.symbol()) return write(*symbol);
    return row({"sum", index.offset(), list(index.terms())});
  }

  Json write(const Expr& expr) {
    if (!expr) return nullptr;
    if (const auto found = exprs_.find(expr.get()); found != exprs_.end()) return found->second;
    const Json number = row(cells_of(expr));
    return exprs_[expr.get()] = number;
  }

  Json cells_of(const Expr& expr) {
    const std::string_view type = name_of(expr->type);
    if (const auto* constant = as<Constant>(expr)) {
      // Constants are saved as strings, because JSON has no infinity.
      return {"constant", type,
              is_float(expr->type) ? fmt::format("{}", constant->real)
                                   : std::to_string(constant->integer)};
    }
    if (const auto* value = as<IndexValue>(expr)) return {"index", write(value->index)};
    if (const auto* variable = as<Variable>(expr)) return {"variable", type, variable->name};
    if (const auto* read = as<Read>(expr)) {
      return {"read",
              type,
              read->tensor,
              read->component,
              list(read->indices),
              write(read->fill),
              write(expr->where)};
    }
    const Apply& apply = *as<Apply>(expr);
    // An exact cast was written as a `narrow`, and a build makes it exact again.
    const Op op = apply.op == Op::cast && apply.is_exact ? Op::narrow : apply.op;
    return {"apply", type, name_of(op), list(apply.args), write(expr->where)};
  }

  Json write(const InputTensor& input) {
    return {{"name", input.name},         {"type", name_of(input.type)},
            {"shape", list(input.shape)}, {"order", input.storage_order},
            {"weight", input.is_weight},  {"where", write(input.where)}};
  }

  Json write(const ScalarParameter& scalar) {
    return {{"name", scalar.name}, {"type", name_of(scalar.type)}, {"where", write(scalar.where)}};
  }

  Json write(const Combiner& combiner) {
    Json json = {{"kind", name_of(combiner.kind)}};
    if (combiner.kind == Combiner::Kind::custom) {
      json["identity"] = list(combiner.identity);
      json["merged"] = list(combiner.merged);
    }
    return json;
  }

  Json write(const Scatter& scatter) {
    Json json = {{"axes", list(scatter.axes)},
                 {"positions", list(scatter.positions)},
                 {"value", write(scatter.value)},
                 {"distinct", scatter.is_distinct}};
    if (scatter.condition) json["condition"] = write(scatter.condition);
    if (scatter.combiner) json["combiner"] = write(*scatter.combiner);
    return json;
  }

  Json write(const Definition& func) {
    Json json = {{"name", func.name},
                 {"axes", list(func.axes)},
                 {"values", list(func.values)},
                 {"order", func.storage_order},
                 {"where", write(func.where)}};
    if (!func.carries.empty()) json["carries"] = func.carries;
    if (func.scatter) json["scatter"] = write(*func.scatter);
    if (!func.reduction) return json;
    const auto& [axes, combiner, cumulative] = *func.reduction;
    json["reduction"] = {{"kind", name_of(combiner.kind)}, {"axes", list(axes)}};
    if (cumulative) {
      json["reduction"]["cumulative"] = {{"dimension", cumulative->dimension},
                                         {"exclusive", cumulative->exclusive}};
    }
    if (combiner.kind == Combiner::Kind::custom) {
      json["reduction"]["identity"] = list(combiner.identity);
      json["reduction"]["merged"] = list(combiner.merged);
    }
    return json;
  }

  Json write(const Output& output) {
    Json json = {{"func", output.func}};
    if (output.update)
      json["update"] = {{"input", output.update->input}, {"offsets", list(output.update->offsets)}};
    if (output.update && output.update->guards)
      json["update"]["guards"] = list(*output.update->guards);
    return json;
  }

  Json write(const Requirement& needed) {
    return {{"left", write(needed.condition.left)},
            {"right", write(needed.condition.right)},
            {"reason", needed.reason},
            {"where", write(needed.where)}};
  }

  static Json write(const CustomGradient::Link& link) {
    return {{"tensor", link.tensor}, {"gradient", link.gradient}};
  }

  Json write(const CustomGradient& custom) {
    return {{"results", list(custom.results)},
            {"arguments", list(custom.arguments)},
            {"where", write(custom.where)}};
  }

  Locations locations_;
  Json nodes_ = Json::array();
  std::vector<std::string> files_;
  std::unordered_map<std::string, std::size_t> rows_;
  std::unordered_map<const ExprNode*, Json> exprs_;
};

void insist(bool holds, const std::string& problem) {
  if (!holds) throw Error(problem);
}

template <class Enum>
Enum parse_enum(const std::string& name, Enum last) {
  for (int n = 0; n <= static_cast<int>(last); ++n) {
    if (name_of(static_cast<Enum>(n)) == name) return static_cast<Enum>(n);
  }
  throw Error(fmt::format("'{}' is unknown", name));
}

template <class Number>
Number number_in(const std::string& text) {
  const std::optional<Number> number = parse_number<Number>(text);
  if (!number) throw Error(fmt::format("'{}' is no number", text));
  return *number;
}

class Reader {
 public:
  Program read(const Json& json) {
    files_ = json.at("files").get<std::vector<std::string>>();
    for (const Json& cells : json.at("nodes")) {
      bulks_.push_back(bulk_of(cells));
      insist(bulks_.back().depth <= kMaxExprDepth,
             fmt::format("an expression is nested more than {} deep", kMaxExprDepth));
      insist(bulks_.back().size <= kMaxIndexSize,
             fmt::format("an index has more than {} parts", kMaxIndexSize));
      nodes_.push_back(node(cells));
    }
    return {.name = json.at("name"),
            .dims = list(json.at("dims"), &Reader::symbol),
            .typical_sizes = json.at("typical_sizes"),
            .inputs = list(json.at("inputs"), &Reader::input),
            .scalars = list(json.at("scalars"), &Reader::scalar),
            .definitions = list(json.at("definitions"), &Reader::definition),
            .outputs = list(json.at("outputs"), &Reader::output),
            .requirements = list(json.at("requirements"), &Reader::requirement),
            .custom_gradients =
                list(json.value("custom_gradients", Json::array()), &Reader::custom_gradient)};
  }

 private:
  using Node = std::variant<Symbol, Index, Expr>;

  template <class Item>
  std::vector<Item> list(const Json& json, Item (Reader::*item)(const Json&) const) const {
    insist(json.is_array(), "a list is missing");
    std::vector<Item> items;
    for (const Json& element : json) items.push_back((this->*item)(element));
    return items;
  }

  template <class Kind>
  const Kind* earlier(const Json& number) const {
    const auto row = number.get<std::size_t>();
    return row < nodes_.size() ? std::get_if<Kind>(&nodes_[row]) : nullptr;
  }

  template <class Kind>
  Kind required(const Json& number) const {
    const Kind* found = earlier<Kind>(number);
    if (found == nullptr)
      throw Error(fmt::format("node {} is missing or of the wrong kind", dump(number)));
    return *found;
  }

  Symbol symbol(const Json& number) const { return required<Symbol>(number); }
  Expr expr(const Json& number) const { return required<Expr>(number); }
  Index index(const Json& number) const {
    return earlier<Symbol>(number) != nullptr ? Index(symbol(number)) : required<Index>(number);
  }
  static Type type(const Json& name) { return parse_enum(name, all_types().back().type); }

  SourceLocation where(const Json& json) const {
    return json.is_null() ? SourceLocation{} : SourceLocation{files_.at(json.at(0)), json.at(1)};
  }

  /// Upper bounds on the size of a node, computed before the node is built. Without them, a few
  /// rows that each use the previous row twice could describe an index that fills the memory.
  struct Bulk {
    std::int64_t depth = 1;
    /// The parts of an index, written out as a tree. It is 1 for an expression.
    std::int64_t size = 1;
    std::int64_t terms = 1;  ///< The terms of an index once its products are multiplied out.
  };

  Bulk bulk_at(const Json& number) const {
    const auto row = number.is_number_unsigned() ? number.get<std::size_t>() : bulks_.size();
    return row < bulks_.size() ? bulks_[row] : Bulk{};
  }

  Bulk bulk_of_term(const Json& term) const {
    Bulk product{.size = 0};
    for (std::size_t n = 1; n < term.size() && product.size <= kMaxIndexSize; ++n) {
      const Bulk factor = bulk_at(term.at(n));
      product = {std::max(product.depth, factor.depth),
                 product.size * factor.terms + factor.size * product.terms,
                 product.terms * factor.terms};
    }
    return product;
  }

  Bulk bulk_of(const Json& cells) const {
    const std::string kind = cells.at(0);
    Bulk whole;
    const auto add = [&](const Bulk& part, bool is_index) {
      whole.depth = std::max(whole.depth, part.depth + 1);
      if (is_index) whole.size += part.size;
    };
    if (kind == "sum") {
      whole.terms = cells.at(1) == 0 && !cells.at(2).empty() ? 0 : 1;
      for (const Json& term : cells.at(2)) {
        add(bulk_of_term(term), true);
        whole.terms += bulk_of_term(term).terms;
      }
    } else if (kind == "read" || kind == "apply") {
      for (const Json& operand : cells.at(kind == "read" ? 4 : 3)) add(bulk_at(operand), false);
      if (kind == "read") add(bulk_at(cells.at(5)), false);
    } else if (kind != "size" && kind != "constant") {
      for (const Json& operand : cells)
        add(bulk_at(operand), operand.is_number() && kind != "index");
      if (kind == "div" || kind == "mod") whole.terms += bulk_at(cells.at(1)).terms;
    }
    return whole;
  }

  Node node(const Json& cells) const {
    const std::string kind = cells.at(0);
    if (kind == "size") {
      const Range range{cells.at(2), cells.at(3)};
      insist(range.min <= range.max && cells.at(4) > 0, "a dim has no sizes");
      return Symbol::size(cells.at(1), range, cells.at(4));
    }
    if (kind == "axis") return Symbol::axis(cells.at(1), index(cells.at(2)));
    if (kind == "sum") return sum(cells);
    if (kind == "min") return min(index(cells.at(1)), index(cells.at(2)));
    if (kind == "max") return max(index(cells.at(1)), index(cells.at(2)));
    if (kind == "div" || kind == "mod") {
      const Index divisor = index(cells.at(2));
      insist(range_of(divisor).max > 0, "a divisor is not positive");
      return kind == "div" ? index(cells.at(1)) / divisor : index(cells.at(1)) % divisor;
    }
    if (kind != "opaque") return expr_node(kind, cells);
    insist(!is_float(expr(cells.at(1))->type), "an index is a float");
    return Index::opaque(expr(cells.at(1)));
  }

  Index sum(const Json& cells) const {
    Index total = cells.at(1).get<std::int64_t>();
    for (const Json& term : cells.at(2)) {
      Index product = term.at(0).get<std::int64_t>();
      for (std::size_t n = 1; n < term.size(); ++n) product = product * index(term.at(n));
      total = total + product;
    }
    return total;
  }

  Expr expr_node(const std::string& kind, const Json& cells) const {
    if (kind == "index") return make_index_value(index(cells.at(1)));
    const Type of = type(cells.at(1));
    if (kind == "constant") {
      return is_float(of) ? make_constant(of, number_in<double>(cells.at(2)))
                          : make_integer(of, number_in<std::int64_t>(cells.at(2)));
    }
    if (kind == "variable") return make_variable(of, cells.at(2));
    if (kind == "read") {
      const Expr fill = cells.at(5).is_null() ? nullptr : expr(cells.at(5));
      return make_read(of, {cells.at(2), cells.at(3), list(cells.at(4), &Reader::index), fill},
                       where(cells.at(6)));
    }
    insist(kind == "apply", "'" + kind + "' is unknown");
    return make_apply(of, parse_enum(cells.at(2), all_ops().back().op),
                      list(cells.at(3), &Reader::expr), where(cells.at(4)));
  }

  InputTensor input(const Json& json) const {
    return {json.at("name"),  type(json.at("type")), list(json.at("shape"), &Reader::index),
            json.at("order"), json.at("weight"),     where(json.at("where"))};
  }

  ScalarParameter scalar(const Json& json) const {
    return {json.at("name"), type(json.at("type")), where(json.at("where"))};
  }

  Combiner combiner(const Json& json, Type of) const {
    const auto kind = parse_enum(json.at("kind"), Combiner::Kind::last);
    if (kind != Combiner::Kind::custom) return make_combiner(kind, of);
    return {kind, list(json.at("identity"), &Reader::expr), list(json.at("merged"), &Reader::expr)};
  }

  Scatter scatter(const Json& json) const {
    Scatter result{.axes = list(json.at("axes"), &Reader::symbol),
                   .positions = list(json.at("positions"), &Reader::index),
                   .value = expr(json.at("value")),
                   .is_distinct = json.at("distinct")};
    if (json.contains("condition")) result.condition = expr(json.at("condition"));
    if (json.contains("combiner"))
      result.combiner = combiner(json.at("combiner"), result.value->type);
    return result;
  }

  Definition definition(const Json& json) const {
    Definition func{.name = json.at("name"),
                    .axes = list(json.at("axes"), &Reader::symbol),
                    .values = list(json.at("values"), &Reader::expr),
                    .storage_order = json.at("order"),
                    .where = where(json.at("where")),
                    .carries = json.value("carries", "")};
    insist(!func.values.empty(), func.name + " has no value");
    if (json.contains("scatter")) func.scatter = scatter(json.at("scatter"));
    if (!json.contains("reduction")) return func;
    const Json& reduction = json.at("reduction");
    func.reduction = {list(reduction.at("axes"), &Reader::symbol),
                      combiner(reduction, func.values[0]->type)};
    if (const auto found = reduction.find("cumulative"); found != reduction.end()) {
      func.reduction->cumulative = Cumulative{found->at("dimension"), found->at("exclusive")};
    }
    return func;
  }

  Output output(const Json& json) const {
    Output result{.func = json.at("func")};
    if (json.contains("update")) {
      const Json& update = json.at("update");
      result.update = Update{update.at("input"), list(update.at("offsets"), &Reader::index)};
      if (update.contains("guards"))
        result.update->guards = list(update.at("guards"), &Reader::requirement);
    }
    return result;
  }

  Requirement requirement(const Json& json) const {
    return {{index(json.at("left")), index(json.at("right"))},
            json.at("reason"),
            where(json.at("where"))};
  }

  CustomGradient::Link link(const Json& json) const {
    return {json.at("tensor"), json.at("gradient")};
  }

  CustomGradient custom_gradient(const Json& json) const {
    return {list(json.at("results"), &Reader::link), list(json.at("arguments"), &Reader::link),
            where(json.at("where"))};
  }

  std::vector<std::string> files_;
  std::vector<Node> nodes_;
  std::vector<Bulk> bulks_;  ///< One for each entry of nodes_.
};

}  // namespace

std::string serialise(const Program& program, Locations locations) {
  Json json = Writer(locations).write(program);
  json["checksum"] = checksum_of(json);
  return dump(json) + "\n";
}

Program deserialise(std::string_view text, const std::string& file) {
  const Json json = parse(text);
  if (!json.is_object() || !json.contains("format") || json["format"] != kFormat) {
    throw BuildError(
        fmt::format("{} is damaged, or is not a saved pipeline. Save the pipeline again.", file));
  }
  const Json version = json.value("version", Json());
  if (version.is_number_integer() && version > kVersion) {
    throw BuildError(
        fmt::format("{} has format version {}, and this Tilewright reads up to {}. Upgrade "
                    "Tilewright.",
                    file, dump(version), kVersion));
  }
  try {
    insist(version.is_number_integer() && version >= kFirstVersion, "it has no version");
    Program program = checked(Reader().read(json));
    insist(!json.contains("checksum") || json["checksum"] == checksum_of(json),
           "its checksum is wrong");
    return program;
  } catch (const std::exception& error) {
    throw BuildError(
        fmt::format("{} is damaged ({}). Save the pipeline again.", file, error.what()));
  }
}

}  // namespace tw::ir
