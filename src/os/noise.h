#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

namespace taskbag::os {

// Makes a benchmark's payload: as much of `number` as fits, then bytes that follow from it and do not compress.
// They come from SplitMix64, which costs too little to show in a rate.
inline void fill_numbered_noise(std::span<char> bytes, std::uint64_t number) {
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  std::uint64_t word = number;
  std::uint64_t state = number * bytes.size() * step;
  for (; bytes.size() >= sizeof word; bytes = bytes.subspan(sizeof word)) {
    std::memcpy(bytes.data(), &word, sizeof word);
    word = state += step;
    word = (word ^ (word >> 30U)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27U)) * 0x94d049bb133111eb;
    word ^= word >> 31U;
  }
  std::copy_n(reinterpret_cast<const char*>(&word), bytes.size(), bytes.begin());
}

}  // namespace taskbag::os
