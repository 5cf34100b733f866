#include "os/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <ctime>
#include <optional>

#include "taskbag/error.h"

namespace taskbag::os {

namespace {

constexpr double most_seconds = 32e9;  // About a thousand years, which leaves room to add times in microseconds.

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case.
};

// Removes a number and the letters after it from the front of `text`.
std::optional<Quantity> take_quantity(std::string_view& text) {
  Quantity quantity;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), quantity.number);
  if (error != std::errc() || !std::isfinite(quantity.number) || quantity.number < 0) return std::nullopt;
  text = {end, text.end()};
  for (; !text.empty(); text.remove_prefix(1)) {
    const auto letter = static_cast<unsigned char>(text.front());
    if (std::isalpha(letter) != 0) {
      quantity.unit += static_cast<char>(std::tolower(letter));
    } else if (letter != ' ') {
      break;
    }
  }
  return quantity;
}

Duration from_seconds(double seconds) { return Duration(std::llround(seconds * 1e6)); }

std::optional<Time> parse_rfc3339(std::string text) {
  constexpr std::size_t date_length = 10;
  if (text.size() > date_length && (text[date_length] == ' ' || text[date_length] == 't')) text[date_length] = 'T';
  if (text.ends_with('z')) text.back() = 'Z';
  std::tm fields{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr) return std::nullopt;
  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, text.data() + text.size(), fraction, std::chars_format::fixed).ptr;
  rest = ::strptime(rest, "%z", &fields);
  const long offset = fields.tm_gmtoff;
  const int day = fields.tm_mday;
  const std::time_t seconds = ::timegm(&fields);
  if (rest == nullptr || *rest != '\0' || fields.tm_mday != day) return std::nullopt;
  return Time(std::chrono::seconds(seconds - offset) + from_seconds(fraction));
}

}  // namespace

Duration parse_duration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 7> units{
      {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"", 1}}};
  double seconds = 0;
  std::string_view rest = text;
  do {
    const bool is_first = rest.size() == text.size();
    const auto quantity = take_quantity(rest);
    const auto* unit = std::ranges::find_if(units, [&](auto& u) { return quantity && u.first == quantity->unit; });
    const bool ambiguous = quantity && quantity->unit.empty() && (!is_first || !rest.empty());
    if (!quantity || unit == units.end() || ambiguous || quantity->number * unit->second > most_seconds - seconds) {
      throw Error(ErrorCode::bad_input, fmt::format(R"("{}" is not a duration. Write 250ms, 30s, 5m or 2h.)", text));
    }
    seconds += quantity->number * unit->second;
  } while (!rest.empty());
  return from_seconds(seconds);
}

std::uint64_t parse_size(std::string_view text) {
  std::string_view rest = text;
  if (auto quantity = take_quantity(rest); quantity && rest.empty()) {
    std::string& unit = quantity->unit;
    if (unit.ends_with('b')) unit.resize(unit.size() - (unit.size() == 3 && unit[1] == 'i' ? 2 : 1));
    const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
    if (unit.size() <= 1 && power != std::string_view::npos) {
      const double bytes = std::ldexp(quantity->number, static_cast<int>(10 * power));
      if (bytes < 1e18) return static_cast<std::uint64_t>(bytes);
    }
  }
  throw Error(ErrorCode::bad_input, fmt::format(R"("{}" is not a size. Write 512M or 4G.)", text));
}

Time parse_time(std::string_view text, Time now) {
  if (text.starts_with('+')) return now + parse_duration(text.substr(1));
  if (const auto time = parse_rfc3339(std::string(text))) return *time;
  std::string_view rest = text;
  const auto quantity = take_quantity(rest);
  if (quantity && rest.empty() && quantity->unit.empty() && quantity->number < most_seconds) {
    return Time(from_seconds(quantity->number));
  }
  throw Error(ErrorCode::bad_input,
              fmt::format(R"("{}" is not a time. Write +30s, seconds since the epoch, or a date with its zone: )"
                          "2030-01-31T18:00:00+01:00.",
                          text));
}

std::string format_duration(Duration duration) {
  const double seconds = to_seconds(duration);
  if (seconds < 0.9995) return fmt::format("{:.0f}ms", seconds * 1000);
  if (seconds < 59.95) return fmt::format("{:.3g}s", std::round(seconds * 10) / 10);
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::string_view units = "BKMGT";
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:g}{}", std::round(amount * 10) / 10, units[unit]);
}

std::string format_time(Time time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm fields{};
  std::string text(64, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%FT%T%z", ::localtime_r(&seconds, &fields)));
  return text.insert(text.size() - 2, ":");
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

}  // namespace taskbag::os
