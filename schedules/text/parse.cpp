// A recursive-descent parser for the text form of schedules. The grammar is:
//   file       = text | "begin" text, with "end" after one of its statements
//   text       = ["version" number] (statement* | (header statement*)*)
//   header     = "[" name ("," name)* [":" condition] "]"
//   statement  = name ("." name "(" [argument ("," argument)*] ")")+ [";"]
//   argument   = [name "="] (number | name ("." name)*)
//   condition  = test (("," | "and" | "&&") test)*
//   test       = [number compare] name [compare number] | name "%" number "==" "0"
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "dsl/ir/parse_number.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"
#include "schedules/text/tokens.h"
#include "schedules/verbs.h"

namespace tw::sched {
namespace {

using Test = SizeTest::Kind;

constexpr int kMaxSpecializeDepth = 64;

Test mirrored(Test kind) {
  return static_cast<Test>(static_cast<int>(Test::greater) - static_cast<int>(kind));
}

class Parser {
 public:
  Parser(std::string_view text, const SourceLocation& start)
      : tokens_(tokens_of(text, start)), file_(start.file) {}

  std::vector<Section> file() {
    if (accept_word("begin")) require_an_end();
    version();
    std::vector<Section> sections;
    while (peek().kind != Token::Kind::end) {
      if (accept_word("end")) continue;
      if (accept("[")) {
        add_section(sections, header());
        require("]");
      } else {
        if (sections.empty()) sections.push_back({.where = here()});
        statement(sections.back().steps);
      }
    }
    return sections;
  }

  Section header() {
    Section section{.where = here()};
    do {
      section.architectures.push_back(architecture());
    } while (accept(","));
    if (accept(":")) section.condition = condition();
    return section;
  }

  SizeTests condition() {
    SizeTests tests;
    do {
      test(tests);
    } while (accept(",") || accept("and") || accept("&&"));
    return tests;
  }

  void finish() const {
    if (peek().kind != Token::Kind::end) refuse("nothing more");
  }

 private:
  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  SourceLocation here() const { return {file_, peek().line}; }

  /// Reports a syntax error on the line of the previous token, since the missing text belongs
  /// there.
  [[noreturn]] void refuse(std::string_view expected) const {
    const std::string found = peek().kind == Token::Kind::end ? "the end" : "'" + peek().text + "'";
    if (next_ == 0)
      throw ScheduleError(fmt::format("expected {}, not {}.", expected, found), here());
    const Token& last = tokens_[next_ - 1];
    throw ScheduleError(fmt::format("expected {} after '{}', not {}.", expected, last.text, found),
                        {file_, last.line});
  }

  bool accept(std::string_view text) {
    if (peek().text != text) return false;
    ++next_;
    return true;
  }

  /// Accepts a keyword, unless a dot follows it, which makes it the name of a Func.
  bool accept_word(std::string_view word) { return peek(1).text != "." && accept(word); }

  void require_an_end() const {
    for (std::size_t i = 0; peek(i).kind != Token::Kind::end; ++i) {
      const bool is_alone = peek(i).line < peek(i + 1).line || peek(i + 1).kind == Token::Kind::end;
      if (peek(i).text == "end" && is_alone && tokens_[next_ + i - 1].line < peek(i).line) return;
    }
    throw ScheduleError(
        "this schedule is cut short: it has the line 'begin', but no line 'end'. Copy it again, "
        "or if it is whole, add that line.",
        {file_, tokens_.back().line});
  }

  void require(std::string_view sign) {
    if (!accept(sign)) refuse(fmt::format("'{}'", sign));
  }

  std::string name(std::string_view role) {
    if (peek().kind != Token::Kind::name) refuse(role);
    return tokens_[next_++].text;
  }

  std::int64_t number() {
    const std::int64_t value = ir::parse_number<std::int64_t>(peek().text).value_or(-1);
    if (value < 0 || value >= ir::kUnbounded) refuse("a whole number");
    ++next_;
    return value;
  }

  void version() {
    const SourceLocation where = here();
    if (!accept_word("version")) return;
    if (const std::int64_t found = number(); found < 1 || found > kTextVersion) {
      throw ScheduleError(fmt::format("this schedule has version {}, and this Tilewright reads "
                                      "versions 1 to {}. Upgrade Tilewright, or tune again.",
                                      found, kTextVersion),
                          where);
    }
  }

  std::string architecture() {
    const SourceLocation where = here();
    std::string found = name("a target, as in [sm_90a] or [cpu: M <= 64],");
    const std::vector<std::string> known = architectures();
    if (std::ranges::count(known, found) != 0) return found;
    throw ScheduleError(
        fmt::format("a section cannot name '{}'. {}", found, suggest(found, known, "targets")),
        where);
  }

  std::optional<Test> comparison() {
    for (const Test kind :
         {Test::less, Test::at_most, Test::equal, Test::at_least, Test::greater}) {
      if (accept(sign_of(kind))) return kind;
    }
    return std::nullopt;
  }

  void test(SizeTests& tests) {
    constexpr std::string_view kComparison = "one of <, <=, ==, >=, >";
    const bool number_first = peek().kind == Token::Kind::number;
    if (number_first) {
      const std::int64_t value = number();
      const auto kind = comparison();
      if (!kind) refuse(kComparison);
      tests.push_back({peek().text, mirrored(*kind), value});
    }
    const std::string dim = name("a dim, as in M <= 64 or K % 8 == 0,");
    if (!number_first && accept("%")) {
      if (peek().text.find_first_not_of('0') == std::string::npos) refuse("a positive number");
      tests.push_back({dim, Test::multiple_of, number()});
      if (!accept("==") || !accept("0")) refuse("== 0");
    } else if (const auto kind = comparison()) {
      tests.push_back({dim, *kind, number()});
    } else if (!number_first) {
      refuse(kComparison);
    }
  }

  CallArgument argument() {
    CallArgument argument;
    if (peek(1).text == "=") {
      argument.keyword = name("a keyword");
      ++next_;
    }
    if (peek().kind == Token::Kind::number) {
      argument.text = tokens_[next_++].text;
      return argument;
    }
    argument.text = name("an argument");
    while (accept(".")) argument.text += "." + name("outer or inner");
    return argument;
  }

  std::vector<CallArgument> arguments() {
    std::vector<CallArgument> list;
    while (!accept(")")) {
      list.push_back(argument());
      if (!accept(",") && peek().text != ")") refuse("',' or ')'");
    }
    return list;
  }

  void statement(Steps& section_steps) {
    if (peek().kind != Token::Kind::name) {
      throw ScheduleError(
          fmt::format("a line starts with a Func or a [section], not '{}'.", peek().text), here());
    }
    const std::string func = name("a Func");
    Steps* steps = &section_steps;
    int depth = 0;
    if (!accept(".")) refuse("a step, as in y.split(i, 8),");
    do {
      const SourceLocation where = here();
      const std::string verb = name("a verb");
      require("(");
      if (verb == "specialize") {
        if (++depth > kMaxSpecializeDepth) {
          throw ScheduleError(
              fmt::format("specialize is nested more than {} deep. Join conditions with 'and'.",
                          kMaxSpecializeDepth),
              where);
        }
        const std::size_t position = find_or_add_specialize(*steps, func, condition(), where);
        steps = &std::get<Specialize>((*steps)[position].verb).steps;
        require(")");
      } else {
        steps->push_back({func, to_verb({verb, arguments()}, where), where});
      }
    } while (accept("."));
    accept(";");
  }

  std::vector<Token> tokens_;
  std::string file_;
  std::size_t next_ = 0;
};

}  // namespace

void add_section(std::vector<Section>& sections, Section section) {
  if (!sections.empty() && sections[0].architectures.empty() && !sections[0].steps.empty()) {
    const Step& first = sections[0].steps[0];
    throw ScheduleError(fmt::format("{} comes before the first section. Put it below a header such "
                                    "as [{}].",
                                    to_string(first), section.architectures.at(0)),
                        first.where);
  }
  sections.push_back(std::move(section));
}

std::size_t find_or_add_specialize(Steps& steps, const std::string& func,
                                   const SizeTests& condition, const SourceLocation& where) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto* earlier = std::get_if<Specialize>(&steps[i].verb);
    if (earlier != nullptr && steps[i].func == func && earlier->condition == condition) return i;
  }
  steps.push_back({func, Specialize{condition, {}}, where});
  return steps.size() - 1;
}

std::vector<Section> parse_sections(std::string_view text, const SourceLocation& start) {
  return Parser(text, start).file();
}

Section parse_header(std::string_view text, const SourceLocation& where) {
  Parser parser(text, where);
  Section section = parser.header();
  parser.finish();
  return section;
}

SizeTests parse_condition(std::string_view text, const SourceLocation& where) {
  Parser parser(text, where);
  SizeTests tests = parser.condition();
  parser.finish();
  return tests;
}

}  // namespace tw::sched
