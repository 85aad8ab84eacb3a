#include "autoscheduler/records.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "dsl/ir/serialise.h"

namespace tw::autoscheduler {
namespace {

using Json = nlohmann::ordered_json;

// FNV-1a, since std::hash may differ between the machine that tunes and the one that builds.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

Record record_of(const Json& line) {
  return {.pipeline = line.at("pipeline"),
          .content = line.at("content"),
          .sizes = line.at("sizes"),
          .target = line.at("target"),
          .device = line.at("device"),
          .seconds = line.at("seconds"),
          .steps = line.at("steps")};
}

std::string line_of(const Record& record) {
  const Json line = {{"version", kRecordVersion}, {"pipeline", record.pipeline},
                     {"content", record.content}, {"sizes", record.sizes},
                     {"target", record.target},   {"device", record.device},
                     {"seconds", record.seconds}, {"steps", record.steps}};
  return line.dump() + '\n';
}

bool ends_within_a_line(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  return in.seekg(-1, std::ios::end) && in.get() != '\n';
}

// One unbuffered write in append mode, so that the lines of several writers do not mix.
void append(const std::filesystem::path& file, std::string_view text) {
  std::ofstream out;
  out.rdbuf()->pubsetbuf(nullptr, 0);
  out.open(file, std::ios::app | std::ios::binary);
  if (!(out << text << std::flush)) {
    throw BuildError(
        fmt::format("cannot write the records {}: {}", file.string(), std::strerror(errno)));
  }
}

}  // namespace

std::string content_key(const ir::Program& program, const std::string& given_steps) {
  const std::string text = ir::serialise(program, ir::Locations::drop) + given_steps;
  return fmt::format("{:016x}", stable_hash(text));
}

std::vector<Record> read_records(const std::filesystem::path& file,
                                 const std::function<void(const std::string&)>& warn) {
  std::ifstream in(file);
  if (!in || std::filesystem::is_directory(file)) {
    throw BuildError(fmt::format("cannot read the records {}. `tilewright tune` writes that file.",
                                 file.string()));
  }
  std::vector<Record> records;
  std::string text;
  for (int number = 1; std::getline(in, text); ++number) {
    if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
    const auto skip = [&](std::string_view what) {
      warn(fmt::format("{}:{}: skipped {}", file.string(), number, what));
    };
    try {
      const Json line = Json::parse(text);
      if (const int version = line.at("version"); version != kRecordVersion) {
        skip(fmt::format("a record of version {}; this Tilewright reads version {}", version,
                         kRecordVersion));
      } else {
        records.push_back(record_of(line));
      }
    } catch (const Json::exception&) {
      skip("a damaged record");
    }
  }
  return records;
}

void create_records(const std::filesystem::path& file) { append(file, ""); }

void append_record(const std::filesystem::path& file, const Record& record) {
  append(file, (ends_within_a_line(file) ? "\n" : "") + line_of(record));
}

}  // namespace tw::autoscheduler
