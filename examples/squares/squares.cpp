// Puts numbers on a queue, has a consumer square them onto another, and adds up the squares.
// It needs a running `taskbag server`.
#include <taskbag/taskbag.h>

#include <iostream>
#include <string>

int main() try {
  constexpr int count = 100;
  taskbag::Client bag;

  const taskbag::Consumer worker({}, "numbers", [&](const taskbag::Message& task) {
    const int number = std::stoi(std::string(task.payload));
    bag.put("squares", std::to_string(number * number));
  });

  taskbag::Producer numbers(bag, "numbers");
  for (int number = 1; number <= count; ++number) numbers.put(std::to_string(number));
  numbers.flush();

  int sum = 0;
  for (int taken = 0; taken < count; ++taken) {
    auto square = bag.take("squares");
    sum += std::stoi(square->payload());
    square->finish();
  }
  std::cout << sum << '\n';
} catch (const taskbag::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
