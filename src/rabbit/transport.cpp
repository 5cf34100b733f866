#include "rabbit/transport.h"

#include "rabbit/url.h"

namespace taskbag::rabbit {

namespace {

class Transport : public rpc::Transport {
 public:
  explicit Transport(Address address) : address_(std::move(address)) { Url::parse(address_.broker); }

  std::unique_ptr<rpc::Route> route(rpc::Route::Listener& listener) override {
    return rabbit::route(address_, listener);
  }
  std::unique_ptr<rpc::Station> station(rpc::Station::Size size) override { return rabbit::station(address_, size); }
  std::optional<Address> keeper() const override { return address_; }

 private:
  const Address address_;
};

}  // namespace

std::shared_ptr<rpc::Transport> transport(Address address) { return std::make_shared<Transport>(std::move(address)); }

}  // namespace taskbag::rabbit
