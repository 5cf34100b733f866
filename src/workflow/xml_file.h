#pragma once

#include <pugixml.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/refusal.h"

namespace taskbag::workflow {

// An XML file, parsed a slice at a time so that a large one takes little memory. Each slice is a root element with some
// of the file's top-level elements. It refuses entity declarations, so none is expanded or fetched.
class XmlFile {
 public:
  // A slice ends before one of the `openings`, such as "<job". `text` must outlive this.
  XmlFile(std::string name, std::string_view text, std::vector<std::string_view> openings);

  // False after the last. It ends the life of the nodes before.
  bool next_slice();
  pugi::xml_node root() const { return document_.document_element(); }
  std::size_t line(pugi::xml_node node) const { return line(node.offset_debug()); }
  Place place(pugi::xml_node node) const { return {name_, line(node)}; }

 private:
  std::size_t line(std::ptrdiff_t offset) const;
  std::size_t find_cut(std::size_t least) const;
  pugi::xml_parse_result parse(std::size_t length, std::string_view closing);
  void check_prolog() const;

  std::string name_;
  std::string_view rest_;
  std::vector<std::string_view> openings_;
  std::string opening_;  // The root's start tag, which every slice but the first lacks.
  std::string closing_;
  pugi::xml_encoding encoding_ = pugi::encoding_auto;

  std::string slice_;  // The nodes point into it.
  std::size_t first_line_ = 1;
  std::vector<std::ptrdiff_t> line_ends_;
  pugi::xml_document document_;
};

// Without the prefix of a namespace.
std::string_view local_name(pugi::xml_node node);
// Empty if it is absent.
inline std::string_view attribute(pugi::xml_node node, const char* name) { return node.attribute(name).value(); }

}  // namespace taskbag::workflow
