// Counts the primes below a number. The master splits the range, and any number of workers search the parts.
// Kill a worker whenever you like: the answer is still right.
//
//     taskbag server &
//     primes worker &
//     primes worker &
//     primes master 50000000
#include <taskbag/taskbag.h>

#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

struct Search {
  long first = 0;
  long end = 0;
  std::string reply_to;  // Each master has a queue of its own.
};

bool is_prime(long number) {
  for (long divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 1;
}

void work(const taskbag::Client& bag, const taskbag::Queue<Search>& searches) {
  auto worker = searches.consume([&](const Search& search, taskbag::Results& results) {
    long count = 0;
    for (long number = search.first; number < search.end; ++number) count += is_prime(number) ? 1 : 0;
    taskbag::Queue<long>(bag, search.reply_to).put(results, count);
  });
  worker.wait();
}

long count_primes(const taskbag::Client& bag, taskbag::Queue<Search>& searches, long end) {
  constexpr long parts = 100;
  taskbag::Queue<long> counts(bag, "primes-found-" + std::to_string(std::random_device()()));
  for (long part = 0; part < parts; ++part) searches.put({end * part / parts, end * (part + 1) / parts, counts.name()});
  long total = 0;
  for (long part = 0; part < parts; ++part) {
    auto count = counts.take();
    total += count->value;
    count->finish();
  }
  return total;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const bool is_master = words.size() == 2 && words[0] == "master";
  if (!is_master && words != std::vector<std::string>{"worker"}) {
    std::cerr << "usage: primes worker | primes master BELOW\n";
    return 2;
  }
  const taskbag::Client bag;
  taskbag::Queue<Search> searches(bag, "primes");
  if (is_master) {
    std::cout << count_primes(bag, searches, std::stol(words[1])) << '\n';
  } else {
    work(bag, searches);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
