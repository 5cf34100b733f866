// Counts the primes below a number. The master splits the range, and any number of workers search the parts.
// Kill a worker whenever you like: the answer is still right.
//
//     taskbag server &
//     primes worker &
//     primes worker &
//     primes master 50000000
#include <taskbag/taskbag.h>

#include <iostream>
#include <string>
#include <vector>

namespace {

struct Range {
  long first = 0;
  long end = 0;
};

long count_primes(Range range) {
  long count = 0;
  for (long number = range.first; number < range.end; ++number) {
    long divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (number > 1 && divisor * divisor > number) ++count;
  }
  return count;
}

long count_with_workers(long end) {
  taskbag::Master<Range, long> primes(taskbag::Client(), "primes");
  for (long part = 0; part < 100; ++part) primes.submit({end * part / 100, end * (part + 1) / 100});
  long total = 0;
  for (auto& [id, count] : primes.results()) total += count.value();
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "master") {
    std::cout << count_with_workers(std::stol(words[1])) << '\n';
  } else if (words.size() == 1 && words[0] == "worker") {
    taskbag::Queue<Range>(taskbag::Client(), "primes").consume(count_primes, {.group = "searchers"}).wait();
  } else {
    std::cerr << "usage: primes worker | primes master BELOW\n";
    return 2;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
