// proofs/build.sh accepts only what Coq has proved. Each test gives it a tiny folder of its own.
#include <filesystem>

#include "support/files.h"
#include "support/process.h"
#include "tests/common/helpers.h"
#include "tests/common/tools.h"

namespace assay::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* proved = "Theorem claim : 1 + 1 = 2. Proof. reflexivity. Qed.\n";

class ProofScript : public testing::Test {
 protected:
  void SetUp() override {
    ASSAY_NEEDS(!environment("ASSAY_PROOFS").empty(), "the built proofs, in ASSAY_PROOFS");
    fs::copy(fs::path(ASSAY_SOURCE_DIR) / "proofs/build.sh", sources_.path());
    write_file(sources_.file("values.v"), {"Redirect \"values\" Compute tt.\n"});
  }

  ProcessResult build(const std::string& text, const std::string& listed = "claim\n") {
    write_file(sources_.file("topic.v"), {text});
    write_file(sources_.file("theorems.txt"), {listed});
    return run_process(
        {find_program("bash").value_or("bash"), sources_.file("build.sh"), out_.path()}, 120);
  }

  void expect_refusal(const ProcessResult& result, const std::string& reason) {
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.output, HasSubstr(reason));
    EXPECT_FALSE(fs::exists(out_.file("theorems.txt")));
  }

  TemporaryDirectory sources_;
  TemporaryDirectory out_;
};

TEST_F(ProofScript, ChecksAgainOnlyAfterAChange) {
  const ProcessResult first = build(proved);
  ASSERT_EQ(first.status, 0) << first.output;
  EXPECT_EQ(read_file(out_.file("theorems.txt"), 100), "claim\n");
  EXPECT_EQ(std::distance(fs::directory_iterator(sources_.path()), {}), 4);
  EXPECT_THAT(build(proved).output, HasSubstr("up to date"));
  expect_refusal(build("Theorem claim : 1 + 1 = 3. Proof. reflexivity. Qed."), "rejects");
}

TEST_F(ProofScript, RefusesAnAdmittedTheorem) {
  expect_refusal(build("Theorem claim : False. Admitted."), "not proved: topic.claim");
}

TEST_F(ProofScript, RefusesAnAxiom) {
  expect_refusal(build("Local Axiom wish : False.\nTheorem claim : False. Proof. exact wish. Qed."),
                 "not proved: topic.wish");
}

TEST_F(ProofScript, RefusesAnAdmittedLemmaThatNothingUses) {
  expect_refusal(build(std::string(proved) + "Lemma spare : False. Admitted."),
                 "not proved: topic.spare");
}

TEST_F(ProofScript, RefusesEndlessRecursion) {
  expect_refusal(build("Unset Guard Checking. Fixpoint loop (n : nat) : False := loop n.\n"
                       "Theorem claim : False. Proof. exact (loop 0). Qed."),
                 "not proved: topic.");
}

TEST_F(ProofScript, RefusesATheoremThatWasGivenUp) {
  expect_refusal(build("Theorem claim : False. Abort."), "claim was not found");
}

TEST_F(ProofScript, RefusesAListThatNamesTooMuch) {
  expect_refusal(build(proved, "claim\nwish\n"), "is not what Coq checked");
}

}  // namespace
}  // namespace assay::test
