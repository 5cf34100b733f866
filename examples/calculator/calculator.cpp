// Typed remote calls. Start a `taskbag server`, any number of `calculator serve`, and then `calculator`.
#include <taskbag/rpc.h>

#include <iostream>
#include <numeric>
#include <stdexcept>

namespace demo {

struct Fraction {
  int numerator = 0;
  int denominator = 1;
};

struct Calculator {
  virtual ~Calculator() = default;
  virtual long add(int a, int b) = 0;
  virtual double add(double a, double b) = 0;
  virtual Fraction divide(int a, int b) = 0;
  virtual double mean(const std::vector<double>& numbers) = 0;
  virtual double remember(double amount) = 0;  // Adds to the server's memory, and returns that.
};

TASKBAG_INTERFACE(Calculator, (add, long(int, int)), (add, double(double, double)), (divide, throws<std::domain_error>),
                  (mean, idempotent), remember)

struct Arithmetic : Calculator {
  long add(int a, int b) override { return long{a} + b; }
  double add(double a, double b) override { return a + b; }
  Fraction divide(int a, int b) override {
    if (b == 0) throw std::domain_error("division by zero");
    const long common = std::gcd(long{a}, long{b});
    return {static_cast<int>(a / common), static_cast<int>(b / common)};
  }
  double mean(const std::vector<double>& numbers) override {
    if (numbers.empty()) throw std::invalid_argument("no numbers");
    return std::accumulate(numbers.begin(), numbers.end(), 0.0) / static_cast<double>(numbers.size());
  }
  double remember(double amount) override { return memory += amount; }

  double memory = 0;
};

}  // namespace demo

namespace rpc = taskbag::rpc;

int main(int argc, char** argv) try {
  if (argc > 1 && argv[1] == std::string("serve")) {
    demo::Arithmetic arithmetic;
    rpc::Server(arithmetic).wait();
    return 0;
  }

  const rpc::Client client;
  rpc::Proxy<demo::Calculator> calculator(client);
  std::cout << calculator.add(2, 3) << '\n';

  const taskbag::Future<double> mean = rpc::async(calculator).mean({1, 2, 6});
  std::cout << mean.get() << '\n';

  try {
    calculator.divide(1, 0);
  } catch (const std::domain_error& error) {
    std::cout << error.what() << '\n';
  }

  const std::string id = rpc::durable(calculator).add(0.5, 0.25);
  std::cout << client.collect<double>(id) << '\n';
} catch (const taskbag::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
