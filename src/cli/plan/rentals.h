#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "cli/bag_client.h"
#include "fleet/provider.h"

namespace taskbag::cli {

// The name under which the run of a plan is among the bag's workers. The labels of its machines start with it.
std::string run_name(std::uint64_t run);

// Starts and stops the machines of one run of a plan. Each is on record in the bag from before its start until after
// its stop, so that none is forgotten if this process dies.
class Rentals {
 public:
  Rentals(net::Loop& loop, client::Session& session, fleet::Source source, Console& console);

  void start(fleet::Order order, fleet::Done done);
  // It takes effect once the start is over.
  void stop(const std::string& label);

  bool all_stopped() const { return rentals_.empty(); }
  bool is_on_record() const { return unwritten_ == 0; }
  bool has_left_any() const { return has_left_any_; }

 private:
  struct Rental {
    fleet::Order order;
    std::uint64_t version = 0;  // Of its record, once that is written.
    bool is_starting = false;
    bool is_unwanted = false;
  };

  void launch(const std::string& label, const pb::Reply& recorded, const fleet::Done& done);
  void end(const std::string& label, int tries_left);
  void erase_record(const std::string& label, std::uint64_t version);

  client::Session& session_;
  const fleet::Source source_;
  Console& console_;
  std::unique_ptr<fleet::Provider> provider_;
  std::map<std::string, Rental> rentals_;
  std::size_t unwritten_ = 0;
  bool has_left_any_ = false;
};

// Stops the machines that runs of plans have left behind. A --stop command is run only if `source` has the same one:
// what a bag holds is not trusted to run here. For the others it names the command. True if none is left.
bool release_leftovers(BagClient& bag, const fleet::Source& source, Console& console);

}  // namespace taskbag::cli
