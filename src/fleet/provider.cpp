#include "fleet/provider.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "fleet/slurm.h"
#include "taskbag/error.h"

namespace taskbag::fleet {

using bag::Resources;

std::unique_ptr<Provider> make_provider(net::Loop& loop, const Source& source) {
  if (source.kind == "local") return local_provider(loop, source);
  if (source.kind == "command") return command_provider(loop, source);
  if (source.kind == "slurm") return slurm_provider(loop, source);
  throw Error(ErrorCode::bad_input, fmt::format(R"(This taskbag has no provider "{}". Upgrade it.)", source.kind));
}

std::vector<std::string> worker_words(const Source& source, const Order& order, bool finds_its_limits) {
  std::vector<std::string> words = source.worker;
  words.insert(words.end(), {"--name", order.label, "--allocation", order.label});
  if (!finds_its_limits) {
    for (const auto& [option, name] :
         {std::pair("--slots", Resources::cores), {"--memory", Resources::memory}, {"--gpus", Resources::gpus}}) {
      if (order.size[name] > 0) words.insert(words.end(), {option, std::to_string(order.size[name])});
    }
    if (order.time_limit)
      words.insert(words.end(), {"--time-left", fmt::format("{}ms", order.time_limit->count() / 1000)});
  }
  words.insert(words.end(), order.worker_arguments.begin(), order.worker_arguments.end());
  return words;
}

std::string log_path(const Source& source, const std::string& label) { return source.logs + "/" + label + ".log"; }

std::string prepared_log_path(const Source& source, const std::string& label) {
  ::mkdir(source.logs.c_str(), S_IRWXU);
  return log_path(source, label);
}

}  // namespace taskbag::fleet
