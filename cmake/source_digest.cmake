# Writes OUTPUT, a C++ file that holds the version and a digest of the files listed in LISTING.
file(STRINGS "${LISTING}" sources)
set(digests "")
foreach(source IN LISTS sources)
  file(SHA256 "${source}" digest)
  string(APPEND digests "${digest}")
endforeach()
string(SHA256 digest "${digests}")
file(WRITE "${OUTPUT}" "#include \"support/hash.h\"
std::string_view assay::source_digest() { return \"${digest}\"; }
std::string_view assay::version() { return \"${VERSION}\"; }
")
