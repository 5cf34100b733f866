#include <boost/algorithm/string/replace.hpp>
#include <boost/regex.hpp>

#include "workflow/pegasus/catalog.h"

namespace taskbag::workflow::pegasus {

// Boost's, because it has Java's syntax, and gives up on a match that would take exponential time or the whole stack.
struct ReplicaPattern::Expression {
  boost::regex regex;
};

ReplicaPattern::ReplicaPattern(const std::string& expression, std::vector<Location> locations)
    : expression_(std::make_shared<Expression>(Expression{boost::regex(expression, boost::regex::no_except)})),
      locations_(std::move(locations)) {
  if (expression_->regex.status() != 0) refuse(R"("{:.80}" is not a regular expression. Correct it.)", expression);
}

std::vector<Location> ReplicaPattern::match(const std::string& name) const {
  boost::smatch groups;
  try {
    if (!boost::regex_match(name, groups, expression_->regex)) return {};
  } catch (const std::runtime_error&) {
    refuse(R"(Matching "{:.80}" to the replica pattern "{:.80}" passes the limit of effort. Simplify the pattern.)",
           name, expression_->regex.str());
  }
  std::vector<Location> found = locations_;
  for (Location& location : found) {
    for (int group = 0; group < static_cast<int>(groups.size()); ++group) {
      boost::replace_all(location.address, fmt::format("[{}]", group), groups.str(group));
    }
  }
  return found;
}

}  // namespace taskbag::workflow::pegasus
