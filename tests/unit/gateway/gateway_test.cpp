#include "gateway/gateway.h"

#include <gmock/gmock.h>

#include "scratch.h"

namespace taskbag::gateway {
namespace {

TEST(Gateway, GoesOnAfterAnExceptionInItsLoop) {
  const Scratch scratch;
  std::vector<std::string> notices;
  Gateway gateway({.directory = scratch.path()},
                  {.listen = net::Endpoint::parse("127.0.0.1:0"),
                   .on_notice = [&](const std::string& text) { notices.push_back(text); }});
  bool has_gone_on = false;
  gateway.loop().post([] { throw std::out_of_range("a mistake"); });
  gateway.loop().post([&] {
    has_gone_on = true;
    gateway.stop();
  });
  gateway.run_despite_errors({});
  EXPECT_TRUE(has_gone_on);
  EXPECT_THAT(notices, testing::Contains(testing::HasSubstr("a mistake")));
}

}  // namespace
}  // namespace taskbag::gateway
