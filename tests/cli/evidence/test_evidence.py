"""The schema, the seal, signatures and `assay verify`."""

import base64
import hashlib
import json
import shutil
import subprocess

import numpy as np
import pytest
from records import (
    FALLS_BACK,
    SCHEMA,
    THIRD,
    WRONG_COLUMN,
    changed,
    gate_record,
    kernel_check,
    leaves,
    saved,
    sealed,
    valid,
)
from safetensors.numpy import save_file
from test_cuda import CUDA, SCALE, cuda  # noqa: F401
from test_exec import NVCC

X = np.ones((2, 3), np.float32)


def tool(assay, command):
    if shutil.which(command.split()[0]) is None:
        pytest.skip(f"needs {command.split()[0]}")
    subprocess.run(command, shell=True, cwd=assay.folder, check=True, capture_output=True)


@pytest.fixture
def signed(assay):
    assay("keygen", "key")
    return valid(assay, "check", assay.graph(THIRD), "--cases", 5, "--sign", "key")


def test_every_command_and_verdict_meets_the_schema(assay):
    SCHEMA.check_schema(SCHEMA.schema)
    graph, given, out = assay.graph(THIRD), assay.inputs(x=X), ["--output", "out"]
    planned, checked = valid(assay, "plan", graph), valid(assay, "check", graph)
    assert planned["plan_hash"] == checked["plan_hash"]
    assert valid(assay, "plan", graph, "--backend", "scalar")["plan_hash"] != planned["plan_hash"]
    for words in [["run", *out], ["run", "--backend", "scalar", *out], ["emit", *out], ["bench"]]:
        valid(assay, *words, graph, *given)
    SCHEMA.validate(json.loads((assay.folder / "out" / "g.evidence.json").read_text()))
    for words in [["backends"], ["init", "--output", "new"], ["exec", "--", "true"]]:
        assay(words[0], "--json", "e.json", *words[1:])
        SCHEMA.validate(json.loads((assay.folder / "e.json").read_text()))
        valid(assay, "verify", "e.json")
    for words in [["check", "none.assay"], ["check", "--unknown"], ["replay", "none"]]:
        assert valid(assay, *words, status=2)["verdict"] == "error"
    valid(assay, "check", graph, "--backend", "hip", "--on", "device", status=None)
    blind = assay.graph("input x: f32[300000] in 1000..1001\ny = sum(x)\noutput y")
    assert valid(assay, "check", blind, "--cases", 1, status=3)["verdict"] == "inconclusive"
    assert valid(assay, "check", assay.graph(FALLS_BACK))["unsupported"][0]["fallback"]
    assert valid(assay, "check", "g.assay", "--no-fallback", status=3)["verdict"] == "unsupported"
    valid(assay, *kernel_check(assay))
    failed = valid(assay, *kernel_check(assay, WRONG_COLUMN), status=1)
    valid(assay, "replay", failed["findings"][0]["counterexample"], status=1)
    SCHEMA.validate(gate_record(failed))
    lowering = '[[lowering]]\nid = "third"\nspec = "g.assay"\nkernel = "k.c"\n'
    (assay.folder / "assay.toml").write_text(lowering)
    assert valid(assay, "gate", "assay.toml", status=1)["gate"]["items"][0]["findings"]
    kernel_check(assay)
    assay("verify", saved(assay, valid(assay, "gate", "assay.toml")))


def test_the_emulators_records_meet_the_schema(cuda):  # noqa: F811
    for command in ["plan", "bench"]:
        assert valid(cuda, command, cuda.graph(SCALE), *CUDA, "--dim", "N=40")["execution"]


@pytest.mark.skipif(NVCC is None, reason="needs nvcc")
def test_a_programs_findings_meet_the_schema(assay):
    (assay.folder / "p.cu").write_text(
        "__global__ void k(int* p) { p[9] = 1; }\n"
        "int main() { int* p; cudaMalloc(&p, 4); k<<<1, 1>>>(p); cudaDeviceSynchronize(); }"
    )
    tool(assay, f"{NVCC} -cudart=shared -gencode=arch=compute_80,code=compute_80 p.cu -o p")
    assay("exec", "--json", "e.json", "--report", "r.md", "--", "./p", status=1)
    SCHEMA.validate(json.loads((assay.folder / "e.json").read_text()))
    assert "**out_of_bounds**" in (assay.folder / "r.md").read_text()


def test_the_schema_rejects_wrong_records(signed):
    finding = {"kind": "race", "message": "", "dims": {}, "step": 0}
    for path, value in [
        (["format"], 2),
        (["verdict"], "fine"),
        (["verdict"], "fail"),
        (["findings"], [finding]),
        (["executed_on"], "gpu"),
        (["extra"], 1),
        (["cases"], -1),
        (["plan_hash"], None),
        (["graph", "hash"], "abc"),
        (["seal", "signature"], ...),
        (["steps", 0, "obligations", 0, "status"], "refuted"),
        (["steps", 0, "obligations", 0, "status"], "likely"),
        *[([key], ...) for key in ["seal", "graph", "steps", "sources", "non_claims", "verdict"]],
    ]:
        assert not SCHEMA.is_valid(changed(signed, path, value)), path
    assert SCHEMA.is_valid(signed | {"verdict": "fail", "findings": [finding]})


def test_any_change_to_any_field_is_seen(assay, signed):
    assay("verify", saved(assay, signed), "--key", "key.pub")
    for path, value in leaves(signed):
        if {"support", "errors"} & set(path) and any(isinstance(key, int) and key for key in path):
            continue
        other = value + "0" if isinstance(value, str) else np.nextafter(value or 0, 1e99)
        for new in [other, ...]:
            assay("verify", saved(assay, changed(signed, path, new)), status=1)
    upper = signed["seal"]["signature"].upper()
    for path, value in [(["new"], 1), (["seal", "new"], 1), (["seal", "signature"], upper)]:
        assay("verify", saved(assay, changed(signed, path, value)), status=1)
    assert (
        "no seal" in assay("verify", saved(assay, changed(signed, ["seal"], ...)), status=1).stdout
    )


def test_only_a_key_tells_who_made_it(assay, signed):
    assert "proves nothing about who made it" in assay("verify", saved(assay, signed)).stdout
    assay("verify", "e.json", "--key", signed["seal"]["public_key"])
    assay("verify", "e.json", "--key", "", status=2)
    forged = saved(assay, sealed(signed | {"cases": 999}))
    assert "anyone could have made" in assay("verify", forged).stdout
    assert "not signed" in assay("verify", forged, "--key", "key.pub", status=1).stdout
    assay("keygen", "--output", "other")
    assay("plan", "g.assay", "--json", "e.json", "--sign", "other")
    assert "another key" in assay("verify", "e.json", "--key", "key.pub", status=1).stdout


def test_the_layout_of_the_json_does_not_matter(assay, signed):
    def whole(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    for text in [
        json.dumps(signed, indent="\t").replace("\n", "\r\n"),
        "\ufeff" + json.dumps(signed, sort_keys=True),
        json.dumps(json.loads(json.dumps(signed), parse_float=whole)).replace("/", "\\/"),
    ]:
        (assay.folder / "e.json").write_bytes(text.encode())
        assay("verify", "e.json", "--key", "key.pub")


def test_what_is_not_a_record_is_an_error(assay, signed):
    text = json.dumps(signed)
    for content, cause in [
        ("", "not JSON"),
        (text[:300], "not JSON"),
        (text + "\0{}", "zero byte"),
        ("[1]", "expected a JSON object"),
        ('{"verdict": "fail", ' + text[1:], "'verdict' appears twice"),
        ("[" * 100000, "nested more than 32"),
        (json.dumps(sealed(signed | {"cases": "many"})), "cases: expected a whole number"),
        (json.dumps(sealed(signed | {"format": 2})), "format: expected 1"),
    ]:
        (assay.folder / "e.json").write_text(content)
        for command in ["verify", "report"]:
            assert cause in assay(command, "e.json", status=2).stderr


@pytest.mark.parametrize(
    "making",
    [
        "openssl genpkey -algorithm ed25519 -out k && openssl pkey -in k -pubout -out k.pub",
        "openssl genpkey -algorithm ed25519 -outform DER -out k"
        " && openssl pkey -in k -pubout -outform DER -out k.pub",
        "ssh-keygen -q -t ed25519 -N '' -C 'a comment' -f k",
        "ssh-keygen -q -t ed25519 -N '' -f k && sed -i 's/$/\\r/' k k.pub",
    ],
)
def test_other_tools_keys_sign(assay, making):
    tool(assay, making)
    assay("plan", assay.graph(THIRD), "--json", "e.json", "--sign", "k")
    assay("verify", "e.json", "--key", "k.pub")
    assert "public key" in assay("backends", "--json", "-", "--sign", "k.pub", status=2).stderr
    assert "private key" in assay("verify", "e.json", "--key", "k", status=2).stderr


def test_a_seed_in_any_form_is_the_same_key(assay):
    # The first test vector of RFC 8032.
    seed = bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")
    public = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    forms = [seed, seed + bytes.fromhex(public), base64.b64encode(seed)]
    for content in [*forms, seed.hex().encode(), f"\ufeff{seed.hex().upper()}\r\n".encode()]:
        (assay.folder / "k").write_bytes(content)
        assert (
            valid(assay, "plan", assay.graph(THIRD), "--sign", "k")["seal"]["public_key"] == public
        )


def test_openssl_reads_our_key_and_checks_our_signature(assay, signed):
    assert (assay.folder / "key").stat().st_mode & 0o777 == 0o600
    (assay.folder / "message").write_text("assay evidence " + signed["seal"]["hash"])
    (assay.folder / "signature").write_bytes(bytes.fromhex(signed["seal"]["signature"]))
    tool(assay, "openssl pkey -in key -pubout | cmp - key.pub")
    tool(
        assay, "openssl pkeyutl -verify -pubin -inkey key.pub -rawin -in message -sigfile signature"
    )


def test_bad_keys_are_refused_before_any_work(assay, signed):
    before = (assay.folder / "key").read_bytes()
    assert "never replaced" in assay("keygen", "key", status=2).stderr
    assay("plan", "g.assay", "--sign", "key", "--json", "key", status=2)
    assert (assay.folder / "key").read_bytes() == before
    assert "nothing to sign" in assay("plan", "g.assay", "--sign", "key", status=2).stderr
    slip = assay("plan", "g.assay", "--json", "-", f"--sign={before.decode()}", status=2)
    assert before.split(b"\n")[1].decode() not in slip.stdout + slip.stderr
    for making, cause in [
        ("touch k", "not an Ed25519 private key"),
        ("printf %s 'a password that has 32 letters..' > k", "not an Ed25519 private key"),
        ("head -c 50 key > k", "not an Ed25519 private key"),
        ("head -c 64 /dev/zero > k", "damaged"),
        ("openssl genpkey -algorithm x25519 -out k", "not an Ed25519 private key"),
        ("openssl genpkey -algorithm ed25519 -aes256 -pass pass:word -out k", "passphrase"),
        ("ssh-keygen -q -t ecdsa -N '' -f k", "not an Ed25519 private key"),
        ("ssh-keygen -q -t ed25519 -a 1 -N words -f k", "passphrase"),
    ]:
        (assay.folder / "k").unlink(missing_ok=True)
        tool(assay, making)
        assert cause in assay("emit", "g.assay", "--output", "o", "--sign", "k", status=2).stderr
    assert not (assay.folder / "o").exists()


def test_evidence_goes_stale_with_each_source(assay):
    save_file({"x": X}, assay.folder / "w.safetensors")
    words = [*kernel_check(assay), *assay.inputs(x=X), "--weights", "w.safetensors"]
    assay(*words, "--json", "e.json")
    sources = json.loads((assay.folder / "e.json").read_text())["sources"]
    assert [(each["role"], "text" in each) for each in sources] == [
        *[(role, True) for role in ["graph", "kernel", "header"]],
        *[(role, False) for role in ["input", "weights"]],
    ]
    for source in sources:
        file = assay.folder / source["path"]
        content = file.read_bytes()
        assert source["hash"] == hashlib.blake2b(content, digest_size=32).hexdigest()
        file.write_bytes(content + b" ")
        assert f"{file.name} has changed" in assay("verify", "e.json", status=1).stdout
        file.unlink()
        assert f"{file.name} is missing" in assay("verify", "e.json", status=1).stdout
        file.write_bytes(content.replace(b"\n", b"\r\n") if "text" in source else content)
        assay("verify", "e.json")


@pytest.mark.parametrize("whole_path", [False, True])
def test_a_copied_checkout_is_held_to_its_own_files(assay, whole_path):
    first, second = assay.folder / "first", assay.folder / "second"
    for name in ["specs", "out"]:
        (first / name).mkdir(parents=True)
    (first / "specs" / "g.assay").write_text(THIRD)
    graph = (first if whole_path else first.relative_to(first)) / "specs" / "g.assay"
    type(assay)(first)("plan", graph, "--json", "out/e.json")
    shutil.copytree(first, second)
    assay("verify", "second/out/e.json")
    (second / "specs" / "g.assay").write_text(THIRD.replace("3\n", "4\n"))
    assay("verify", "second/out/e.json", status=1)
    first.rename(assay.folder / "moved")
    assay("verify", "moved/out/e.json")
    shutil.copy(assay.folder / "moved" / "out" / "e.json", assay.folder)
    assay("verify", "e.json", status=1)
    assay("verify", "e.json", "--sources", "moved")
    assay("verify", "e.json", "--sources", "second", status=1)


def test_imports_are_sources_and_a_replay_has_its_own(assay):
    words = kernel_check(assay, WRONG_COLUMN)
    (assay.folder / "parts").mkdir()
    part = assay.folder / "parts" / "third.assay"
    part.write_text("def third(x) = x / 3\n")
    assay.graph('import "parts/third.assay"\n' + THIRD.replace("x / 3", "third(x)"))
    failed = assay.record(*words, status=1)
    assay("verify", saved(assay, failed))
    assay("replay", failed["findings"][0]["counterexample"], "--json", "r.json", status=1)
    part.write_text("def third(x) = x / 4\n")
    assert "parts/third.assay has changed" in assay("verify", "e.json", status=1).stdout
    assay("verify", "r.json")


def test_emitted_source_is_covered(assay, signed):
    assay("emit", "g.assay", "--output", "out", "--sign", "key", "--cases", 5)
    words = ["verify", "out/g.evidence.json", "--key", "key.pub"]
    assay(*words)
    with open(assay.folder / "out" / "g.cpp", "a") as source:
        source.write("// edited\n")
    assert "g.cpp has changed" in assay(*words, status=1).stdout
