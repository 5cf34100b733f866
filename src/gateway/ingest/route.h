#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gateway/router.h"
#include "workflow/refusal.h"

// Ingest routes: paths of the user's own, whose requests are checked and become tasks.
namespace taskbag::gateway::ingest {

inline constexpr std::size_t body_bytes = 64 * KiB;

// A parameter of a path, or a field of a body.
struct Field {
  enum class Type { integer, number, string, boolean };
  static constexpr std::array<std::string_view, 4> type_names{"integer", "number", "string", "boolean"};

  // It holds every 64-bit integer and every double exactly.
  using Bound = long double;

  std::string name;
  Type type = Type::string;
  std::optional<Bound> least;  // Of a string, its length in characters.
  std::optional<Bound> most;
  std::vector<std::string> values;  // If there are any, a string must be one of them.
  bool is_optional = false;
};

struct Route {
  workflow::Place place;
  std::string path;
  std::string queue;
  std::vector<Field> parameters;  // In the order of the path.
  std::vector<Field> body;
};

// Throws `bad_input`, with the line and the cause.
std::vector<Route> read_routes(const std::filesystem::path& file);

// One JSON object, of the parameters and then the body's fields. Throws a 400 that names the field.
std::string task_for(const Route& route, const Parameters& parameters, std::string_view body);

// For the `paths` of an OpenAPI document.
Json openapi_paths(const std::vector<Route>& routes);

// The whole of `text` as a finite number of that type, or nothing.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  return fault == std::errc() && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::string bound_text(Field::Bound bound);

}  // namespace taskbag::gateway::ingest
