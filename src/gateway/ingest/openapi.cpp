#include "gateway/ingest/route.h"

namespace taskbag::gateway::ingest {

namespace {

constexpr const char* responses = R"({
  "201": {"description": "The task is durable.", "content": {"application/json": {"schema":
    {"type": "object", "required": ["id"], "properties": {"id": {"$ref": "#/components/schemas/QueueTaskId"}}}}}},
  "4XX": {"$ref": "#/components/responses/Refused"}, "5XX": {"$ref": "#/components/responses/Failed"}})";

Json schema(const Field& field) {
  const bool is_text = field.type == Field::Type::string;
  Json schema = Json::object().set("type", Field::type_names.at(static_cast<std::size_t>(field.type)));
  if (field.least) schema.set(is_text ? "minLength" : "minimum", Json::literal(bound_text(*field.least)));
  if (field.most) schema.set(is_text ? "maxLength" : "maximum", Json::literal(bound_text(*field.most)));
  if (!field.values.empty()) schema.set("enum", Json::array_of(field.values));
  return schema;
}

Json request_body(const std::vector<Field>& fields) {
  Json properties = Json::object();
  Json required = Json::array();
  for (const Field& field : fields) {
    properties.set(field.name, schema(field));
    if (!field.is_optional) required.add(field.name);
  }
  Json object = Json::object().set("type", "object").set("additionalProperties", false);
  object.set("required", required).set("properties", properties);
  return Json::object().set("content", Json::object().set("application/json", Json::object().set("schema", object)));
}

}  // namespace

Json openapi_paths(const std::vector<Route>& routes) {
  Json paths = Json::object();
  for (const Route& route : routes) {
    Json parameters = Json::array();
    for (const Field& field : route.parameters) {
      Json parameter = Json::object().set("name", field.name).set("in", "path");
      parameters.add(parameter.set("required", true).set("schema", schema(field)));
    }
    parameters.add(Json::object().set("$ref", "#/components/parameters/idempotencyKey"));
    Json post = Json::object().set("summary", "Put a task on the queue " + route.queue);
    post.set("security", Json::array().add(Json::object().set("token", Json::array().add("put:" + route.queue))));
    post.set("parameters", parameters).set("requestBody", request_body(route.body));
    paths.set(route.path, Json::object().set("post", post.set("responses", Json::literal(responses))));
  }
  return paths;
}

}  // namespace taskbag::gateway::ingest
