#include "subprocess.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "support.hpp"

namespace xg {
namespace {

int failure_count = 0;

/// doctest has no other way to tell a test that one of its checks failed.
struct FailureCounter : doctest::IReporter {
  explicit FailureCounter(const doctest::ContextOptions& /*options*/) {}
  void log_assert(const doctest::AssertData& assertion) override {
    failure_count += assertion.m_failed ? 1 : 0;
  }

  void report_query(const doctest::QueryData& /*data*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_start(const doctest::TestCaseData& /*data*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*data*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*data*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*signature*/) override {}
  void subcase_end() override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
};
REGISTER_LISTENER("failure_counter", 1, FailureCounter);

}  // namespace

void check_in_subprocess(const std::function<void()>& test) {
  std::cout.flush();
  const pid_t child = fork();
  if (child == 0) {
    failure_count = 0;
    CHECK_NOTHROW(test());
    std::exit(failure_count == 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace xg
