#include "workflow/xml_file.h"

#include <algorithm>
#include <utility>

#include "workflow/spelling.h"

namespace taskbag::workflow {

XmlFile::XmlFile(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {
  for (std::size_t end = text_.find('\n'); end != std::string::npos; end = text_.find('\n', end + 1)) {
    line_ends_.push_back(static_cast<std::ptrdiff_t>(end));
  }
  // White space is kept, because it separates the files in an argument.
  const pugi::xml_parse_result result = document_.load_buffer_inplace(
      text_.data(), text_.size(), pugi::parse_default | pugi::parse_ws_pcdata | pugi::parse_doctype);
  if (!result) {
    const bool at_end = std::cmp_greater_equal(result.offset + 2, text_.size());
    refuse(place(result.offset), "the XML is not well formed ({}). {}", fold_case(result.description()),
           at_end ? "The file seems to be cut short: copy or generate it again." : "Correct it.");
  }
  for (const pugi::xml_node node : document_) {
    if (node.type() == pugi::node_doctype && std::string_view(node.value()).find("<!ENTITY") != std::string::npos) {
      refuse(place(node),
             "the file declares entities, and the limit for those is 0. Expand them with xmllint --noent.");
    }
    if (node.type() == pugi::node_element && node != root()) {
      refuse(place(node), "a second document starts here. Give each workflow a file of its own.");
    }
  }
}

Place XmlFile::place(std::ptrdiff_t offset) const {
  return {name_, static_cast<std::size_t>(std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin()) + 1};
}

std::string_view local_name(pugi::xml_node node) {
  const std::string_view name = node.name();
  return name.substr(name.find(':') + 1);
}

}  // namespace taskbag::workflow
