#include <fmt/format.h>

#include <algorithm>

#include "codec/utf8.h"
#include "gateway/ingest/route.h"
#include "taskbag/codec.h"
#include "workflow/spelling.h"

namespace taskbag::gateway::ingest {

namespace {

using codec::Token;
using Type = Field::Type;

std::string range_in_words(const Field& field) {
  if (field.least && field.most) return fmt::format("from {} to {}", bound_text(*field.least), bound_text(*field.most));
  if (field.least) return "at least " + bound_text(*field.least);
  return field.most ? "at most " + bound_text(*field.most) : "";
}

std::string rule_in_words(const Field& field) {
  if (!field.values.empty()) return "one of " + workflow::quoted_list(field.values);
  if (field.type == Type::boolean) return "true or false";
  const std::string range = range_in_words(field);
  if (field.type == Type::string) return range.empty() ? "a string" : "a string whose length is " + range;
  return (field.type == Type::integer ? "a whole number" : "a number") + (range.empty() ? "" : ", " + range);
}

// What the field's range applies to. Empty if the value is of another type.
std::optional<Field::Bound> measure(const Field& field, const Token& value) {
  if (field.type == Type::boolean) return std::holds_alternative<bool>(value) ? std::optional(0) : std::nullopt;
  if (field.type == Type::string) {
    const auto* text = std::get_if<std::string_view>(&value);
    if (text == nullptr || (!field.values.empty() && std::ranges::count(field.values, *text) == 0)) return std::nullopt;
    return std::ranges::count_if(*text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
  }
  if (const auto* whole = std::get_if<std::uint64_t>(&value)) return *whole;
  if (const auto* negative = std::get_if<std::int64_t>(&value)) return *negative;
  const auto* real = std::get_if<double>(&value);
  return real != nullptr && std::isfinite(*real) && field.type == Type::number ? std::optional(*real) : std::nullopt;
}

Token checked(const Field& field, const Token& value) {
  const std::optional<Field::Bound> size = measure(field, value);
  if (size && *size >= field.least.value_or(*size) && *size <= field.most.value_or(*size)) return value;
  throw http::Refusal(400, fmt::format(R"("{}" must be {}.)", field.name, rule_in_words(field)), field.name);
}

// Null if the text is not of the field's type.
Token value_in_path(const Field& field, std::string_view text) {
  if (field.type == Type::string) {
    return codec::is_utf8(text) ? Token(text) : Token();
  }
  if (text == "true" || text == "false") return text == "true";
  if (const auto whole = number_in<std::uint64_t>(text)) return *whole;
  if (const auto negative = number_in<std::int64_t>(text)) return *negative;
  const auto real = number_in<double>(text);
  return real ? Token(*real) : Token();
}

std::unique_ptr<codec::Reader> reader_of(std::string_view body) {
  if (body.size() > body_bytes) {
    throw http::Refusal(413, fmt::format("The body of this request can have at most {} bytes.", body_bytes), "body");
  }
  try {
    return codec::json().reader(body.empty() ? "{}" : body);
  } catch (const Error& error) {
    throw http::Refusal(400, fmt::format("The body must be a JSON object. {}", error.what()), "body");
  }
}

// In the order of the fields. An optional one that is null counts as left out.
std::vector<std::optional<Token>> values_in(codec::Reader& body, const std::vector<Field>& fields) {
  const Token first = body.next();
  const auto* map = std::get_if<codec::Map>(&first);
  if (map == nullptr) throw http::Refusal(400, "The body must be a JSON object.", "body");
  std::vector<std::optional<Token>> values(fields.size());
  for (std::size_t left = map->size; left > 0; --left) {
    const auto name = std::get<std::string_view>(body.next());
    const auto field = std::ranges::find(fields, name, &Field::name);
    if (field == fields.end()) {
      const std::string shown = fmt::format("{:.80}", name);
      throw http::Refusal(400, fmt::format(R"(The body takes no field "{}".)", shown), shown);
    }
    std::optional<Token>& value = values[static_cast<std::size_t>(field - fields.begin())];
    if (value) throw http::Refusal(400, fmt::format(R"("{}" is given twice.)", name), field->name);
    value = body.next();
    if (!field->is_optional || *value != Token()) checked(*field, *value);
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (values[i] == Token()) values[i].reset();
    if (values[i] || fields[i].is_optional) continue;
    throw http::Refusal(400, fmt::format(R"(The body lacks "{}": {}.)", fields[i].name, rule_in_words(fields[i])),
                        fields[i].name);
  }
  return values;
}

}  // namespace

std::string task_for(const Route& route, const Parameters& parameters, std::string_view body) {
  std::vector<std::pair<std::string_view, Token>> members;
  members.reserve(route.parameters.size() + route.body.size());
  for (std::size_t i = 0; i < route.parameters.size(); ++i) {
    const Field& field = route.parameters[i];
    members.emplace_back(field.name, checked(field, value_in_path(field, parameters[i].second)));
  }
  const std::unique_ptr<codec::Reader> reader = reader_of(body);
  const std::vector<std::optional<Token>> values = values_in(*reader, route.body);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (const std::optional<Token>& value = values[i]) members.emplace_back(route.body[i].name, *value);
  }
  std::string task;
  const std::unique_ptr<codec::Writer> writer = codec::json().writer(task);
  writer->put(codec::Map{members.size()});
  for (const auto& [name, value] : members) {
    writer->put(name);
    writer->put(value);
  }
  return task;
}

std::string bound_text(Field::Bound bound) {
  return std::trunc(bound) == bound && std::abs(bound) < 1e19L ? fmt::format("{:.0f}", bound)
                                                               : fmt::format("{}", static_cast<double>(bound));
}

}  // namespace taskbag::gateway::ingest
