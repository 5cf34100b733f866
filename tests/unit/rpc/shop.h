#pragma once

#include <boost/describe/class.hpp>

#include <atomic>
#include <map>

#include "rpc/brokers.h"

namespace shop {

enum class Size { small, large };

struct Order {
  std::string item;
  Size size = Size::small;
  std::optional<int> count;
  std::variant<int, std::string> buyer;
  std::map<int, std::vector<double>> notes;
  std::vector<Order> extras;

  bool operator==(const Order&) const = default;
};

struct SoldOut : std::runtime_error {
  explicit SoldOut(const std::string& message, int wait = 0) : std::runtime_error(message), days(wait) {}
  int days;
};
BOOST_DESCRIBE_STRUCT(SoldOut, (), (days))

struct Shop {
  virtual ~Shop() = default;
  virtual std::string kind(int number) const = 0;
  virtual std::string kind(double number) const = 0;
  virtual std::string kind(std::string_view text, bool is_loud) const = 0;
  virtual Order repeat(const Order& order) = 0;
  virtual std::string echo(std::string bytes) = 0;
  virtual void fail(const std::string& how) = 0;
  virtual int wait() = 0;
  virtual int wait_again() = 0;
};

TASKBAG_INTERFACE(Shop, (kind, std::string(double) const), (kind, std::string(int) const),
                  (kind, std::string(std::string_view, bool) const), repeat, echo,
                  (fail, throws<std::logic_error, SoldOut>), wait, (wait_again, idempotent))

struct Stall final : Shop {
  std::string kind(int /*number*/) const override { return "whole"; }
  std::string kind(double /*number*/) const override { return "fraction"; }
  std::string kind(std::string_view text, bool is_loud) const override {
    return std::string(text) + (is_loud ? "!" : "");
  }
  Order repeat(const Order& order) override { return order; }
  std::string echo(std::string bytes) override {
    ++echoes;
    return bytes;
  }
  void fail(const std::string& how) override {
    if (how == "derived") throw std::out_of_range("no such shelf");
    if (how == "undeclared") throw std::overflow_error("too much");
    if (how == "number") throw 7;
    if (how == "described") throw SoldOut("none left", 3);
  }
  int wait() override {
    gate.pass();
    return 1;
  }
  int wait_again() override { return wait(); }

  taskbag::rpc::Gate gate;
  std::atomic<int> echoes = 0;
};

}  // namespace shop
