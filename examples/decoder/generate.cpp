// Generates tokens with no Python. It reads the prompt's tokens, and prints those that follow:
//   python save.py out
//   c++ generate.cpp -I out out/liblm.a -ldl -lpthread -o generate
//   echo 1 4093 198 | ./generate out 20 0.7 0.9
#include <cstdint>
#include <iostream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "lm.h"

namespace {

constexpr DLDevice kCpu = {kDLCPU, 0};  // For a GPU: {kDLCUDA, 0}, with its memory and a stream.
constexpr DLDataType kInt64 = {kDLInt, 64, 1};
constexpr DLDataType kFloat32 = {kDLFloat, 32, 1};

struct Settings {
  int count = 0;
  float temperature = 0;
  float top_p = 1;
  std::int64_t seed = 0;
};

void check(tw_status status) {
  if (status != TW_OK) throw std::runtime_error(lm_last_error());
}

DLTensor tensor(void* data, DLDataType type, int rank = 0, std::int64_t* shape = nullptr) {
  return {data, kCpu, rank, type, shape, nullptr, 0};
}

void generate(const char* folder, std::vector<std::int64_t> prompt, Settings settings) {
  lm_library* opened = nullptr;
  check(lm_open(&opened));
  const std::unique_ptr<lm_library, void (*)(lm_library*)> model(opened, lm_close);
  check(lm_load_weights(model.get(), folder, kCpu, nullptr));

  std::int64_t random[] = {settings.seed, 0};
  std::int64_t last = 0;
  std::int64_t next = 0;
  std::int64_t prompt_shape[] = {1, static_cast<std::int64_t>(prompt.size())};
  std::int64_t token_shape[] = {1, 1};
  std::int64_t random_shape[] = {2};
  const DLTensor ids = tensor(prompt.data(), kInt64, 2, prompt_shape);
  const DLTensor temperature = tensor(&settings.temperature, kFloat32);
  const DLTensor top_p = tensor(&settings.top_p, kFloat32);
  const DLTensor random_state = tensor(random, kInt64, 1, random_shape);
  const DLTensor token = tensor(&last, kInt64, 2, token_shape);
  const DLTensor result = tensor(&next, kInt64, 2, token_shape);

  // The handle holds the cache of keys and values, and the position in it.
  for (int n = 0; n < settings.count; ++n) {
    check(n == 0 ? lm_prefill_step(model.get(), &ids, &temperature, &top_p, &random_state, &result,
                                   nullptr)
                 : lm_decode_step(model.get(), &token, &temperature, &top_p, &random_state, &result,
                                  nullptr));
    std::cout << next << (n + 1 < settings.count ? ' ' : '\n') << std::flush;
    last = next;
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3 || argc > 6) {
      throw std::runtime_error(
          "usage: generate FOLDER COUNT [TEMPERATURE [TOP_P [SEED]]] < TOKENS");
    }
    Settings settings;
    settings.count = std::stoi(argv[2]);
    if (argc > 3) settings.temperature = std::stof(argv[3]);
    if (argc > 4) settings.top_p = std::stof(argv[4]);
    if (argc > 5) settings.seed = std::stoll(argv[5]);
    std::vector<std::int64_t> prompt(std::istream_iterator<std::int64_t>(std::cin), {});
    if (!std::cin.eof()) throw std::runtime_error("the prompt must be tokens, which are integers");
    generate(argv[1], prompt, settings);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
