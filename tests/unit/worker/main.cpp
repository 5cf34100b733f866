#include <gtest/gtest.h>

#include "worker/worker.h"

int main(int argc, char** argv) {
  if (const auto status = taskbag::worker::run_guardian_if_asked(argc, argv)) return *status;
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
