// Lists the repositories with the most stars among those that GitHub finds for a word. Each page of the search is an
// HTTP task, so it needs a running `taskbag server` and a worker.
#include <boost/describe/class.hpp>
#include <taskbag/http.h>
#include <taskbag/values.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <iostream>
#include <set>
#include <span>
#include <string>

namespace {

using namespace std::chrono_literals;

// The few fields that matter here. The decoder skips the others.
struct Repository {
  std::uint64_t id = 0;
  std::string full_name;
  std::uint64_t stargazers_count = 0;
  std::optional<std::string> description;
};
BOOST_DESCRIBE_STRUCT(Repository, (), (id, full_name, stargazers_count, description))

struct Page {
  std::uint64_t total_count = 0;
  bool incomplete_results = false;  // The search ran out of time.
  std::vector<Repository> items;
};
BOOST_DESCRIBE_STRUCT(Page, (), (total_count, incomplete_results, items))

constexpr std::size_t most_results = 1000;  // GitHub gives no more for one search.
constexpr std::size_t most_per_page = 100;
constexpr int most_setbacks = 5;  // For one page.
constexpr int tries_for_complete_page = 3;

struct Settings {
  std::string api = "https://api.github.com";
  std::string query = "awesome";
  std::size_t count = 10;
  std::chrono::milliseconds pause = 1min;  // After a secondary rate limit that names no time.
};

Settings read_settings(std::span<char*> words) {
  const std::string usage = "Usage: github-stars [--api URL] [--query TEXT] [--count N] [--pause MILLISECONDS]";
  const auto positive = [&](const std::string& text) {
    const bool is_number = text.size() < 10 && text.find_first_not_of("0123456789") == std::string::npos;
    const std::size_t number = is_number ? std::strtoul(text.c_str(), nullptr, 10) : 0;
    return number > 0 ? number : throw std::invalid_argument(usage);
  };
  Settings settings;
  if (const char* api = std::getenv("GITHUB_API_URL")) settings.api = api;
  for (; words.size() >= 2; words = words.subspan(2)) {
    const std::string_view option = words[0];
    if (option == "--api") {
      settings.api = words[1];
    } else if (option == "--query") {
      settings.query = words[1];
    } else if (option == "--count") {
      settings.count = positive(words[1]);
    } else if (option == "--pause") {
      settings.pause = std::chrono::milliseconds(positive(words[1]));
    } else {
      break;
    }
  }
  if (!words.empty()) throw std::invalid_argument(usage);
  if (settings.api.ends_with('/')) settings.api.pop_back();
  return settings;
}

std::string percent_encoded(std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    encoded += std::isalnum(byte) != 0 ? std::string{c} : std::string{'%', digits[byte / 16], digits[byte % 16]};
  }
  return encoded;
}

// Link: <https://...&page=2>; rel="next", <https://...&page=34>; rel="last"
std::string next_page(const taskbag::HttpReply& reply) {
  const std::string links = reply.header("Link").value_or("");
  const std::size_t end = links.find(R"(>; rel="next")");
  if (end == std::string::npos) return {};
  const std::size_t start = links.rfind('<', end) + 1;
  return links.substr(start, end - start);
}

// Asks for one page at a time, as GitHub wants of its clients. A pause is a task's start time, kept by the bag.
class Search {
 public:
  explicit Search(Settings settings) : settings_(std::move(settings)) {
    if (const char* token = std::getenv("GITHUB_TOKEN"); token != nullptr && *token != '\0') {
      headers_.push_back(std::string("Authorization: Bearer ") + token);
    }
  }

  std::vector<Repository> run() {
    const std::size_t wanted = std::min(settings_.count, most_results);
    const std::size_t per_page = std::min(wanted, most_per_page);
    std::string url = settings_.api + "/search/repositories?q=" + percent_encoded(settings_.query) +
                      "&sort=stars&order=desc&per_page=" + std::to_string(per_page);
    std::vector<Repository> found;
    std::set<std::uint64_t> seen;  // One that loses its rank meanwhile is on two pages.
    for (std::size_t asked = 0; !url.empty() && found.size() < wanted && asked < most_results; asked += per_page) {
      if (!url.starts_with(settings_.api + "/")) throw std::runtime_error("The next page is on another host: " + url);
      Page page = fetch_page(url);
      if (asked == 0 && std::min<std::uint64_t>(settings_.count, page.total_count) > most_results) {
        std::cerr << "GitHub gives only the first " << most_results << " of " << page.total_count << " results.\n";
      }
      for (Repository& repository : page.items) {
        if (found.size() < wanted && seen.insert(repository.id).second) found.push_back(std::move(repository));
      }
    }
    return found;
  }

 private:
  // Leaves the next page's address in `url`.
  Page fetch_page(std::string& url) {
    for (int tries = 1;; ++tries) {
      const taskbag::HttpReply reply = fetch(url);
      auto page = taskbag::codec::decode<Page>(reply.body, taskbag::codec::json());
      if (page.incomplete_results && tries < tries_for_complete_page) continue;
      if (page.incomplete_results) std::cerr << "GitHub's search timed out, so repositories may be missing.\n";
      url = next_page(reply);
      return page;
    }
  }

  // The tasks have no retries of their own, so that each pause can be reported.
  taskbag::HttpReply fetch(const std::string& url) {
    for (int setbacks = 0;; ++setbacks) {
      const taskbag::JobId job = jobs_.submit({{.url = url, .headers = headers_}},
                                              {.name = "github-stars", .start_at = next_, .lifetime = 1h});
      taskbag::HttpReply reply = std::move(jobs_.replies(job).front());
      const bool is_limited =
          reply.status == 429 || (reply.status == 403 && reply.body.find("rate limit") != std::string::npos);
      if (!reply.ok && (setbacks == most_setbacks || !(reply.is_passing || is_limited))) {
        throw std::runtime_error(url + ": " + reply.cause + "\n" + reply.body);
      }
      // This is Retry-After, or the reset of a limit that is used up, if only by the reply that has just come.
      const bool names_time = reply.header("Retry-After") || reply.header("x-ratelimit-remaining") == "0";
      taskbag::Duration pause = names_time ? reply.retry_after : 0s;
      if (!reply.ok && pause == 0s) pause = (is_limited ? settings_.pause : 1000ms) * (1 << setbacks);
      next_ = std::chrono::time_point_cast<taskbag::Duration>(std::chrono::system_clock::now()) + pause;
      if (reply.ok) return reply;
      std::cerr << reply.cause << ". Trying again in " << std::chrono::duration<double>(pause).count() << "s.\n";
    }
  }

  Settings settings_;
  std::vector<std::string> headers_{"Accept: application/vnd.github+json", "X-GitHub-Api-Version: 2022-11-28",
                                    "User-Agent: taskbag-github-stars"};
  taskbag::HttpJobs jobs_;
  std::optional<taskbag::Time> next_;
};

}  // namespace

int main(int argc, char** argv) try {
  for (const Repository& repository : Search(read_settings({argv + 1, argv + argc})).run()) {
    std::string description = repository.description.value_or("");
    std::ranges::replace_if(description, [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
    std::cout << repository.stargazers_count << '\t' << repository.full_name << '\t' << description << '\n';
  }
} catch (const std::invalid_argument& usage) {
  std::cerr << usage.what() << '\n';
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
