"""Key files in the forms that other tools write."""

import base64
import json

# The first test vector of RFC 8032.
SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
PUBLIC = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"


def test_both_versions_of_pkcs8_are_the_same_key(assay):
    first = bytes.fromhex(f"302e020100300506032b657004220420{SEED}")
    second = bytes.fromhex(f"3051020101300506032b657004220420{SEED}812100{PUBLIC}")
    for der in (first, second):
        body = base64.encodebytes(der).decode()
        pem = f"-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n"
        for content in (der, pem.encode(), f"\ufeffA note\n{pem}".replace("\n", "\r\n").encode()):
            (assay.folder / "k").write_bytes(content)
            done = assay("plan", assay.graph("input x: f32[1]\noutput x"), "--sign=k", "--json=-")
            assert json.loads(done.stdout)["seal"]["public_key"] == PUBLIC
