// tests/cli reads files that NumPy wrote; these are the files that it would never write.
#include "formats/tensors/npy.h"
#include "formats/tensors/safetensors.h"
#include "support/random.h"
#include "tests/common/helpers.h"

namespace assay::test {
namespace {

std::string safetensors(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  const uint64_t size = header.size();
  std::memcpy(length.data(), &size, sizeof size);
  return length + header + data;
}

class TensorFiles : public testing::Test {
 protected:
  std::string file_of(const std::string& bytes) {
    write_file(folder.file("tensor"), {bytes});
    return folder.file("tensor");
  }

  /// Every truncation is an error, and no changed byte is worse than one.
  void expect_robust(const std::string& good,
                     const std::function<Tensor(const std::string&)>& read) {
    for (size_t length = 0; length < good.size(); ++length) {
      EXPECT_THAT(error_of([&] { read(file_of(good.substr(0, length))); }),
                  HasSubstr(folder.path()))
          << length;
    }
    Random random(1);
    for (int round = 0; round < 1000; ++round) {
      std::string bytes = good;
      bytes[random.below(static_cast<int64_t>(bytes.size()))] =
          random.pick<char>({'9', '-', '0', ',', '(', '"', '\0', '\xff'});
      error_of([&] { EXPECT_LE(values_of(read(file_of(bytes))).size(), good.size()); });
    }
  }

  TemporaryDirectory folder;
};

TEST_F(TensorFiles, NpyKeepsEveryType) {
  for (const Type type : all_types) {
    const Tensor tensor = tensor_of(type, {2, 1, 2}, {0, 1, -3.5, 100});
    write_npy(folder.file("x.npy"), tensor);
    const Tensor read = read_npy(folder.file("x.npy"));
    const auto back = is_stored_as(type, read.type) ? as_narrow(read, type) : read;
    EXPECT_TRUE(same_bits(back.value(), tensor)) << name_of(type);
  }
  EXPECT_FALSE(as_narrow(tensor_of(Type::f32, {}, {0.1}), Type::bf16));
}

TEST_F(TensorFiles, DamagedNpyIsAnError) {
  write_npy(folder.file("x.npy"), tensor_of(Type::f32, {2, 2}, {1, 2, 3, 4}));
  expect_robust(read_file(folder.file("x.npy"), 1000), read_npy);
}

TEST_F(TensorFiles, WeightsAreReadAtAnyAlignment) {
  const std::string data(tensor_of(Type::f32, {2}, {1.5, -2}).bytes());
  for (size_t padding = 0; padding < 4; ++padding) {
    const std::string header =
        R"({"__metadata__":{},"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})" +
        std::string(padding, ' ');
    const WeightsFile weights(file_of(safetensors(header, data)));
    EXPECT_TRUE(same_values(values_of(weights.tensor("w")), {1.5, -2}));
  }
}

TEST_F(TensorFiles, DamagedWeightsAreAnError) {
  const auto read = [](const std::string& path) {
    const WeightsFile weights(path);
    return weights.tensor(weights.names().at(0));
  };
  const std::string entry = R"("w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  expect_robust(safetensors('{' + entry + '}', "12345678"), read);
  const std::map<std::string, std::string> causes = {
      {'{' + entry + ',' + entry + '}', "appears twice"},
      {'{' + entry + R"(,"v":{"dtype":"U8","shape":[1],"data_offsets":[7,8]}})", "overlaps"},
      {R"({"w":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})",
       "takes 12 bytes, but there are 8"},
      {R"({"w":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})",
       "limit of 2^48"},
      {R"({"w":{"dtype":"F8_E3M4","shape":[8],"data_offsets":[0,8]}})",
       "'F8_E3M4' is not supported"},
      {std::string(100000, '['), "nested deeper"}};
  for (const auto& each : causes) {
    EXPECT_THAT(error_of([&] { read(file_of(safetensors(each.first, "12345678"))); }),
                HasSubstr(each.second));
  }
}

}  // namespace
}  // namespace assay::test
