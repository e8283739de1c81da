// Builds a softmax, compiles it, which checks it too, and runs it.
#include <assay/assay.h>

#include <iostream>

int main() {
  try {
    assay::api::Graph graph;
    const std::string n = graph.dim("N", 1, 1000);
    const std::string x = graph.input("x", "f32", {n});
    graph.output("y", graph.call("softmax", {x}));

    const assay::api::Program program = assay::api::compile(graph);
    const std::vector<float> scores = {3, 3};
    const assay::api::Array y = program.run({{"x", {"f32", {2}, scores.data()}}}).at("y");
    const auto* shares = static_cast<const float*>(y.data);
    std::cout << program.evidence().verdict << ": " << shares[0] << ' ' << shares[1] << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
