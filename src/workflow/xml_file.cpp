#include "workflow/xml_file.h"

#include <algorithm>
#include <utility>

#include "taskbag/units.h"
#include "workflow/spelling.h"

namespace taskbag::workflow {

XmlFile::XmlFile(std::string name, std::string_view text, std::vector<std::string_view> openings)
    : name_(std::move(name)), rest_(text), openings_(std::move(openings)) {}

// A cut is only a guess. One that falls in a comment or an element leaves that open, so the slice does not parse.
bool XmlFile::next_slice() {
  if (rest_.empty()) return false;
  first_line_ += line_ends_.size();
  std::size_t length = find_cut(16 * KiB);  // Small enough for its nodes to stay in the cache.
  if (length < rest_.size() && closing_.empty()) {
    parse(length, "");  // It fails, but keeps what it has read.
    closing_ = fmt::format("</{}>", root().name());
  }
  pugi::xml_parse_result result;
  for (; length < rest_.size(); length = find_cut(2 * length)) {
    result = parse(length, closing_);
    if (result) break;
  }
  if (length == rest_.size()) result = parse(length, "");
  if (!result) {
    const bool at_end = std::cmp_greater_equal(result.offset + 2, slice_.size());
    refuse(Place{name_, line(result.offset)}, "the XML is not well formed ({}). {}", fold_case(result.description()),
           at_end ? "The file seems to be cut short: copy or generate it again." : "Correct it.");
  }
  check_prolog();
  rest_.remove_prefix(length);
  opening_ = fmt::format("<{}>", root().name());
  encoding_ = result.encoding;
  return true;
}

std::size_t XmlFile::find_cut(std::size_t least) const {
  for (std::size_t cut = rest_.find('<', least); cut != std::string_view::npos; cut = rest_.find('<', cut + 1)) {
    if (std::ranges::any_of(openings_, [&](auto opening) { return rest_.substr(cut).starts_with(opening); }))
      return cut;
  }
  return rest_.size();
}

pugi::xml_parse_result XmlFile::parse(std::size_t length, std::string_view closing) {
  slice_.assign(opening_).append(rest_.substr(0, length)).append(closing);
  line_ends_.clear();
  for (std::size_t end = slice_.find('\n'); end != std::string::npos; end = slice_.find('\n', end + 1)) {
    line_ends_.push_back(static_cast<std::ptrdiff_t>(end));
  }
  // White space is kept, because it separates the files in an argument.
  return document_.load_buffer_inplace(slice_.data(), slice_.size(),
                                       pugi::parse_default | pugi::parse_ws_pcdata | pugi::parse_doctype, encoding_);
}

void XmlFile::check_prolog() const {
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

std::size_t XmlFile::line(std::ptrdiff_t offset) const {
  return first_line_ + static_cast<std::size_t>(std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin());
}

std::string_view local_name(pugi::xml_node node) {
  const std::string_view name = node.name();
  return name.substr(name.find(':') + 1);
}

}  // namespace taskbag::workflow
