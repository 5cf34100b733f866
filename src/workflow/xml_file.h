#pragma once

#include <pugixml.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/refusal.h"

namespace taskbag::workflow {

// A parsed XML file that knows where its nodes stand. It refuses entity declarations, so none is expanded or fetched.
class XmlFile {
 public:
  XmlFile(std::string name, std::string text);

  pugi::xml_node root() const { return document_.document_element(); }
  Place place(pugi::xml_node node) const { return place(node.offset_debug()); }

 private:
  Place place(std::ptrdiff_t offset) const;

  std::string name_;
  std::string text_;  // The nodes point into it.
  std::vector<std::ptrdiff_t> line_ends_;
  pugi::xml_document document_;
};

// Without the prefix of a namespace.
std::string_view local_name(pugi::xml_node node);
// Empty if it is absent.
inline std::string_view attribute(pugi::xml_node node, const char* name) { return node.attribute(name).value(); }

}  // namespace taskbag::workflow
