#include "support/keys.h"

#include <sodium.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace assay {
namespace {

using namespace std::string_view_literals;

constexpr size_t key_bytes = crypto_sign_SEEDBYTES;
constexpr size_t most_file_bytes = 1 << 20;
constexpr const char* blanks = " \t\r\n";

// DER has one encoding of each value, so an Ed25519 key is always these bytes and then its own.
constexpr auto private_prefix =
    "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"sv;
constexpr auto public_prefix = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"sv;
// In OpenSSH's format, each field follows its length.
constexpr auto ssh_prefix = "\0\0\0\x0bssh-ed25519\0\0\0\x20"sv;
constexpr auto ssh_unencrypted = "openssh-key-v1\0\0\0\0\x04none\0\0\0\x04none"sv;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

void start_sodium() { ensure(sodium_init() >= 0, "libsodium starts"); }

std::string to_hex(std::string_view bytes) {
  return join(bytes, "", [](unsigned char byte) { return fmt::format("{:02x}", byte); });
}

/// These give nothing for a text that is not wholly in the encoding.
std::string from_hex(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  const int status = sodium_hex2bin(room_in(bytes), bytes.size(), text.data(), text.size(), blanks,
                                    &size, nullptr);
  return bytes.substr(0, status == 0 ? size : 0);
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  const int status = sodium_base642bin(room_in(bytes), bytes.size(), text.data(), text.size(),
                                       blanks, &size, nullptr, sodium_base64_VARIANT_ORIGINAL);
  return bytes.substr(0, status == 0 ? size : 0);
}

std::string to_pem(std::string_view label, std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), bytes_of(bytes), bytes.size(),
                    sodium_base64_VARIANT_ORIGINAL);
  return fmt::format("-----BEGIN {0}-----\n{1}\n-----END {0}-----\n", label, text.c_str());
}

/// The bytes of a key's file, out of whatever wraps them.
std::string unwrapped(const std::string& file) {
  const std::string text = with_plain_lines(file);
  if (const size_t begin = text.find("-----BEGIN "); begin != std::string::npos) {
    const size_t body = std::min(text.find("-----", begin + 5), text.size() - 5) + 5;
    return from_base64(text.substr(body, text.find("-----END ", body) - body));
  }
  if (const size_t word = text.find("AAAAC3NzaC1lZDI1NTE5"); word != std::string::npos)
    return from_base64(text.substr(word, text.find_first_of(blanks, word) - word));
  for (const std::string& bytes : {from_hex(text), from_base64(text)}) {
    if (bytes.size() >= key_bytes) return bytes;
  }
  // 32 random bytes are all printable once in 10^13 times; a word of that length is no key.
  const auto is_text = [](unsigned char byte) {
    return std::isprint(byte) + std::isspace(byte) != 0;
  };
  return std::ranges::all_of(file, is_text) ? "" : file;
}

std::optional<std::string> public_key_in(std::string_view bytes) {
  for (const std::string_view prefix : {public_prefix, ssh_prefix}) {
    if (bytes.starts_with(prefix) && bytes.size() == prefix.size() + key_bytes)
      return std::string(bytes.substr(prefix.size()));
  }
  return std::nullopt;
}

/// The seed of a private key that says what it is.
std::optional<std::string> seed_in(std::string_view bytes) {
  // The second version of PKCS#8 differs in its length and number, and adds the public key.
  constexpr size_t preamble = 5;
  const size_t algorithm = bytes.find(private_prefix.substr(preamble));
  const size_t seed = algorithm + private_prefix.size() - preamble;
  if (algorithm <= preamble + 1 && bytes.size() >= seed + key_bytes)
    return std::string(bytes.substr(seed, key_bytes));
  if (!bytes.starts_with(ssh_unencrypted)) return std::nullopt;
  // The public key comes twice. After the second come a length, the seed, and it once more.
  const size_t first = bytes.find(ssh_prefix);
  const size_t second = bytes.find(ssh_prefix, first + 1);
  const size_t secret = second + ssh_prefix.size() + key_bytes + 4;
  if (second == std::string_view::npos || bytes.size() < secret + 2 * key_bytes)
    return std::nullopt;
  return std::string(bytes.substr(secret, 2 * key_bytes));
}

/// The link fails rather than replace a key, and a reader never sees half of one.
void write_new(const std::string& path, std::string_view text, mode_t mode) {
  const std::string parent = std::filesystem::path(path).parent_path();
  const TemporaryDirectory folder(parent.empty() ? "." : parent);
  const std::string draft = folder.file("key");
  write_file(draft, {text});
  std::filesystem::permissions(draft, static_cast<std::filesystem::perms>(mode));
  if (::link(draft.c_str(), path.c_str()) != 0)
    fail("{}: cannot write: {}", path, std::generic_category().message(errno));
}

}  // namespace

SigningKey::SigningKey(std::string_view seed) : secret_(crypto_sign_SECRETKEYBYTES, '\0') {
  start_sodium();
  std::string unused(key_bytes, '\0');
  crypto_sign_seed_keypair(room_in(unused), room_in(secret_), bytes_of(seed));
}

SigningKey SigningKey::generate() {
  start_sodium();
  std::string seed(key_bytes, '\0');
  randombytes_buf(seed.data(), seed.size());
  return SigningKey(seed);
}

SigningKey SigningKey::read(const std::string& path) {
  // A key that was given in place of its file's name must not reach a log.
  if (path.find("-----BEGIN ") != std::string::npos ||
      (from_hex(path).size() >= key_bytes && !std::filesystem::exists(path)))
    fail("expected the name of the key's file, but got what looks like the key itself");
  const std::string file = read_file(path, most_file_bytes);
  const std::string bytes = unwrapped(file);
  if (file.find("ENCRYPTED") != std::string::npos ||
      (bytes.starts_with("openssh-key-v1") && !bytes.starts_with(ssh_unencrypted)))
    fail("{}: the key has a passphrase; give a copy without one", path);
  if (public_key_in(bytes)) fail("{}: this is a public key; signing needs the private one", path);
  const std::string secret =
      seed_in(bytes).value_or(file.find("-----BEGIN ") == std::string::npos ? bytes : "");
  if (secret.size() != key_bytes && secret.size() != 2 * key_bytes) {
    fail(
        "{}: not an Ed25519 private key (PKCS#8, OpenSSH, or a seed of 32 bytes); `assay keygen` "
        "makes one",
        path);
  }
  SigningKey key(secret);
  if (!key.secret_.starts_with(secret))
    fail("{}: the key is damaged: its two halves do not belong together", path);
  return key;
}

std::string SigningKey::public_key() const { return to_hex(secret_.substr(key_bytes)); }

std::string SigningKey::sign(std::string_view message) const {
  std::string signature(crypto_sign_BYTES, '\0');
  crypto_sign_detached(room_in(signature), nullptr, bytes_of(message), message.size(),
                       bytes_of(secret_));
  return to_hex(signature);
}

void SigningKey::write(const std::string& path) const {
  for (const std::string& file : {path, path + ".pub"}) {
    if (std::filesystem::exists(file))
      fail("{}: exists already, and a key is never replaced", file);
  }
  write_new(path, to_pem("PRIVATE KEY", std::string(private_prefix) + secret_.substr(0, key_bytes)),
            0600);
  write_new(path + ".pub",
            to_pem("PUBLIC KEY", std::string(public_prefix) + secret_.substr(key_bytes)), 0644);
}

std::string read_public_key(const std::string& key) {
  if (from_hex(key).size() == key_bytes && !std::filesystem::exists(key))
    return to_hex(from_hex(key));
  const std::string file = read_file(key, most_file_bytes);
  if (file.find("AAAAC3NzaC1lZDI1NTE5") != file.rfind("AAAAC3NzaC1lZDI1NTE5") ||
      file.find("-----BEGIN ") != file.rfind("-----BEGIN "))
    fail("{}: holds several keys; give one", key);
  const std::string bytes = unwrapped(file);
  if (seed_in(bytes)) fail("{}: this is a private key; give its public one", key);
  const std::string found = public_key_in(bytes).value_or(bytes);
  if (found.size() != key_bytes)
    fail("{}: not an Ed25519 public key (PEM, OpenSSH, or 32 bytes)", key);
  return to_hex(found);
}

bool signature_holds(std::string_view message, std::string_view signature,
                     std::string_view public_key) {
  start_sodium();
  const std::string proof = from_hex(signature);
  const std::string key = from_hex(public_key);
  // No hash covers the signature, so it may have one spelling only.
  return proof.size() == crypto_sign_BYTES && key.size() == key_bytes &&
         to_hex(proof) == signature &&
         crypto_sign_verify_detached(bytes_of(proof), bytes_of(message), message.size(),
                                     bytes_of(key)) == 0;
}

}  // namespace assay
