#include "taskbag/rpc/transport.h"

#include "client/location.h"
#include "rabbit/transport.h"
#include "rpc/bag_transport.h"

namespace taskbag::rpc {

namespace {

class BagTransport final : public Transport {
 public:
  explicit BagTransport(Address address) : address_(std::move(address)) {}

  std::unique_ptr<Route> route(Route::Listener& listener) override { return bag_route(address_, listener); }
  std::unique_ptr<Station> station(Station::Size size) override { return bag_station(address_, size); }
  std::optional<Address> keeper() const override { return address_; }

 private:
  Address address_;
};

}  // namespace

std::shared_ptr<Transport> transport(Address address) {
  address = client::locate(std::move(address));
  if (!address.broker.empty()) return rabbit::transport(std::move(address));
  return std::make_shared<BagTransport>(std::move(address));
}

}  // namespace taskbag::rpc
