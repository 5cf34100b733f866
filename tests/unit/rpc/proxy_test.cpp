// What every kind of proxy must do, and what is particular to each.
#include "rpc/shop.h"
#include "taskbag/limits.h"

namespace other_version {

struct Order {
  std::string item;
};
struct Shop {
  virtual ~Shop() = default;
  virtual Order repeat(const Order& order) = 0;
};
TASKBAG_INTERFACE(Shop, repeat)

struct Stall final : Shop {
  Order repeat(const Order& order) override { return order; }
};

}  // namespace other_version

namespace taskbag::rpc {
namespace {

using shop::Order;
using shop::Shop;
using testing::ElementsAre;

class Served : public testing::Test {
 protected:
  std::shared_ptr<Transport> way = in_process();
  shop::Stall stall;
  Server server{stall, way};
  Client client{way};
  Proxy<Shop> proxy{client};
};

struct Dynamic {
  Dynamic(const Client& client, ProxyOptions options) : proxy(client, "shop::Shop", std::move(options)) {}
  template <class... Arguments>
  std::string kind(Arguments... arguments) const {
    return proxy.call<std::string>("kind", arguments...).get();
  }
  Order repeat(const Order& order) const { return proxy.call<Order>("repeat", order).get(); }
  std::string echo(const std::string& bytes) const { return proxy.call<std::string>("echo", bytes).get(); }
  void fail(const std::string& how) const { proxy.call("fail", how).get(); }

  DynamicProxy proxy;
};

template <class Kind>
class Proxies : public Served {};
using Kinds = testing::Types<Proxy<Shop>, Dynamic>;
TYPED_TEST_SUITE(Proxies, Kinds);

TYPED_TEST(Proxies, CarryValuesAndPickOverloadsInEachCodec) {
  const Order order{"tea", shop::Size::large, 2, "Room 4", {{7, {0.1, -3}}}, {{.item = "milk"}}};
  for (const codec::Codec* codec : {&codec::msgpack(), &codec::json()}) {
    TypeParam each(this->client, {.codec = codec});
    EXPECT_EQ(each.repeat(order), order);
    EXPECT_EQ(each.kind(1), "whole");
    EXPECT_EQ(each.kind(1.0), "fraction");
    EXPECT_EQ(each.kind("text", false), "text");
  }
}

TYPED_TEST(Proxies, GiveAnUndeclaredExceptionItsNameAndMessage) {
  TypeParam each(this->client, {});
  each.fail("not at all");
  EXPECT_THAT([&] { each.fail("undeclared"); },
              testing::Throws<RemoteError>(testing::AllOf(testing::Property(&RemoteError::name, "std::overflow_error"),
                                                          testing::Property(&RemoteError::message, "too much"))));
  EXPECT_THAT([&] { each.fail("number"); }, throws<RemoteError>("not a std::exception"));
}

TYPED_TEST(Proxies, SendNothingThatCannotBeEncoded) {
  TypeParam readable(this->client, {.codec = &codec::json()});
  EXPECT_THAT([&] { readable.echo("\xff"); }, throws<CodecError>("cannot be encoded"));
  TypeParam each(this->client, {});
  EXPECT_THAT([&] { each.echo(std::string(limits::payload_bytes, 'x')); }, throws<CodecError>("at most 16M"));
  EXPECT_EQ(this->stall.echoes, 0);
}

TYPED_TEST(Proxies, GoThroughTheirInterceptorsFromTheFirstToTheLast) {
  std::map<std::string, Reply> cache;
  const auto caching = [&](Call call, const Next& next) {
    Reply& reply = cache[call.arguments];
    if (!reply) reply = next(std::move(call));
    return reply;
  };
  std::promise<std::string> failed;
  std::atomic<int> seen = 0;
  const auto note = [&](const Target& target, Duration, const std::exception_ptr& error) {
    ++seen;
    if (error) failed.set_value(target.name);
  };
  {
    TypeParam each(Client(this->way), {.interceptors = {observer(note), caching}});
    for (const char* text : {"a", "b", "a"}) EXPECT_EQ(each.echo(text), text);
    EXPECT_THROW(each.fail("undeclared"), RemoteError);
    EXPECT_EQ(failed.get_future().get(), "fail");
  }
  EXPECT_EQ(seen, 4);
  EXPECT_EQ(this->stall.echoes, 2);
}

TEST_F(Served, AProxyIsTheInterfaceAndThrowsWhatIsDeclared) {
  Shop& shop = proxy;
  EXPECT_EQ(shop.kind(2), "whole");
  EXPECT_THAT([&] { shop.fail("derived"); }, throws<std::logic_error>("no such shelf"));
  EXPECT_THAT([&] { shop.fail("described"); }, throws<shop::SoldOut>("none left"));
  EXPECT_TRUE(nothrow(proxy).fail("derived").error<std::logic_error>());
  EXPECT_EQ(nothrow(proxy).echo("fine").value(), "fine");
}

// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};
// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

Detached browse(Proxy<Shop>* shop, std::promise<std::string> report) {
  std::string text = std::to_string(co_await async(*shop).wait());
  text += shop->echo(" blocking ");
  try {
    co_await async(*shop).fail("described");
  } catch (const shop::SoldOut& error) {
    text += error.what();
  }
  report.set_value(text);
}

TEST_F(Served, CoroutinesAndCallbacksCanMakeCallsOfTheirOwn) {
  std::promise<std::string> report;
  std::future<std::string> reported = report.get_future();
  browse(&proxy, std::move(report));
  const auto callback = std::make_shared<std::promise<std::string>>();
  async(proxy).echo("first").then(
      [this, callback](Outcome<std::string> first) { callback->set_value(proxy.echo(first.value() + "!")); });
  stall.gate.open();
  EXPECT_EQ(reported.get(), "1 blocking none left");
  EXPECT_EQ(callback->get_future().get(), "first!");
}

TEST_F(Served, ACallbackCanWaitForAPromiseThatAnInterceptorSettles) {
  const auto relaying = [](Call call, const Next& next) {
    const Reply theirs = next(std::move(call));
    Reply own = std::make_shared<Promise>();
    theirs->then([=] { own->fulfil(theirs->bytes()); });
    return own;
  };
  Proxy<Shop> relayed(client, {.interceptors = {relaying}});
  const auto report = std::make_shared<std::promise<std::string>>();
  std::future<std::string> reported = report->get_future();
  async(relayed).wait().then(
      [&, report](const Outcome<int>&) { report->set_value(async(relayed).echo("inside").get()); });
  stall.gate.open();
  EXPECT_EQ(reported.get(), "inside");
}

TEST_F(Served, ADynamicCallIsToldWhatIsServedInstead) {
  const DynamicProxy shop(client, "shop::Shop");
  EXPECT_EQ(shop.call_json("kind(double)", "[1]").get(), R"("fraction")");
  EXPECT_THAT([&] { shop.call("buy").get(); }, throws<Unsupported>("has echo, fail, kind, repeat, wait, wait_again."));
  EXPECT_THAT([&] { shop.call("echo", 1).get(); }, throws<Unsupported>("a whole number in place of a string"));
  EXPECT_THAT([&] { shop.call<int>("echo", "x").get(); }, throws<CodecError>("has run, but its result"));
  EXPECT_THAT([&] { DynamicProxy(client, "Shop", {.queue = "shop::Shop"}).call("echo").get(); },
              throws<Unsupported>("It serves shop::Shop."));
}

TEST_F(Served, InterfacesCanShareAQueueThatTheEnvironmentNames) {
  ::setenv("TASKBAG_QUEUES", "shop::Shop = both, other_version::Shop=both", 1);
  shop::Stall first;
  other_version::Stall second;
  const Server both({first, second}, way);
  Proxy<Shop> shop(client);
  ::setenv("TASKBAG_QUEUES", "shop::Shop", 1);
  EXPECT_THAT([&] { Proxy<Shop>{client}; }, throws<Error>("in place of INTERFACE=QUEUE"));
  ::unsetenv("TASKBAG_QUEUES");
  shop.echo("");
  EXPECT_EQ(first.echoes, 1);
  EXPECT_EQ(Proxy<other_version::Shop>(client, {.queue = "both"}).repeat({"jam"}).item, "jam");
  EXPECT_THAT(([&] { Server({first, first}, way); }), throws<Error>("is served twice"));
}

TEST_F(Served, AnotherVersionOfTheInterfaceIsRefusedByMethodAndTypes) {
  other_version::Stall old;
  Service service(old, "old");
  service.interface = "shop::Shop";
  const Server outdated(service, way);
  EXPECT_THAT([&] { Proxy<Shop>(client, {.queue = "old"}).repeat({}); },
              throws<Unsupported>("There is no shop::Shop.repeat(shop::Order{string,shop::Size,optional<int32>,"
                                  "variant<int32,string>,map<int32,list<double>>,list<shop::Order>})->shop::Order. "
                                  "The server has shop::Shop.repeat(other_version::Order{string})->"));
}

// A server that is played by hand.
struct Script final : Transport {
  struct Line final : Route {
    explicit Line(Script& owner) : script(owner) {}
    std::optional<std::string> send(const Request& request, bool /*can_gather*/) override {
      script.last_id = request.id;
      script.methods.emplace_back(request.method);
      return std::nullopt;
    }
    void hurry() override {}

    Script& script;
  };

  std::unique_ptr<Route> route(Route::Listener& route_listener) override {
    listener = &route_listener;
    return std::make_unique<Line>(*this);
  }
  std::unique_ptr<Station> station(Station::Size /*size*/) override { return nullptr; }
  void answer(Answer answer) const { listener->answered(last_id, std::move(answer)); }

  Route::Listener* listener = nullptr;
  std::uint64_t last_id = 0;
  std::vector<std::string> methods;
};

TEST(Tokens, StandForAMethodUntilAServerDoesNotKnowThem) {
  const auto script = std::make_shared<Script>();
  const Proxy<Shop> proxy(Client{script});
  const Future<int> first = async(proxy).wait();
  script->answer({Status::ok, "#7", codec::encode(1)});
  script->answer({Status::ok, "#7", codec::encode(99)});
  const Future<int> second = async(proxy).wait();
  script->answer({Status::unknown_token});
  script->answer({Status::ok, "", codec::encode(2)});
  const Future<int> third = async(proxy).wait();
  script->answer({Status::unknown_token, "", "It knows nothing."});
  EXPECT_EQ(first.get(), 1);
  EXPECT_EQ(second.get(), 2);
  EXPECT_THROW(third.get(), Unsupported);
  const std::string name = "shop::Shop.wait()->int32";
  EXPECT_THAT(script->methods, ElementsAre(name, "#7", name, name));
}

TEST(Losses, EndEvenAnIdempotentCallIfTheyGoOn) {
  const auto script = std::make_shared<Script>();
  const Proxy<Shop> proxy(Client{script});
  const Future<int> call = async(proxy).wait_again();
  for (int i = 0; i < 20; ++i) script->answer({Status::lost, "", "Its server went away."});
  EXPECT_THAT([&] { call.get(); }, throws<Unreachable>("may or may not have run. Its server went away."));
  EXPECT_EQ(script->methods.size(), limits::losses);
}

}  // namespace
}  // namespace taskbag::rpc
