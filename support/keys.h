// Ed25519 keys and signatures, and the files in which people keep keys.
// Public keys and signatures are lower-case hex.
#pragma once

#include <string>
#include <string_view>

namespace assay {

class SigningKey {
 public:
  static SigningKey generate();
  /// PKCS#8 (PEM or DER), OpenSSH without a passphrase, or a seed: raw, in hex or in base64.
  static SigningKey read(const std::string& path);

  [[nodiscard]] std::string public_key() const;
  [[nodiscard]] std::string sign(std::string_view message) const;

  /// Writes `path`, which only its owner may read, and `path`.pub, as PEM. Neither may exist.
  void write(const std::string& path) const;

 private:
  explicit SigningKey(std::string_view seed);

  std::string secret_;  ///< The seed, and then the public key.
};

/// `key` is a public key's file (PEM, DER, OpenSSH, raw, hex or base64), or the key itself in hex.
std::string read_public_key(const std::string& key);

bool signature_holds(std::string_view message, std::string_view signature,
                     std::string_view public_key);

}  // namespace assay
