#pragma once

#include <boost/describe/class.hpp>

#include <cstdint>
#include <string>

#include "cli/bag_client.h"
#include "taskbag/values.h"

// What the run of a plan keeps among the bag's values.
namespace taskbag::cli {

struct Versioned {
  int version = 0;
};
BOOST_DESCRIBE_STRUCT(Versioned, (), (version))

// A Record's own `version` is the newest that can be read.
template <class Record>
Record read_record(const std::string& key, const pb::Value& value) {
  if (const int version = codec::decode<Versioned>(value.value()).version; version > Record().version) {
    refuse(R"(The bag's "{}" is of version {}, from a newer taskbag. Upgrade this one.)", key, version);
  }
  return codec::decode<Record>(value.value());
}

}  // namespace taskbag::cli
