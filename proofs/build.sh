#!/usr/bin/env bash
# Checks the proofs in this folder, and writes OUT_DIR/theorems.txt and OUT_DIR/values.txt.
# It fails on anything admitted or assumed, but for the axioms of Coq's own real numbers.
set -euo pipefail
export LC_ALL=C

allowed_axioms=(
  ClassicalDedekindReals.sig_forall_dec
  ClassicalDedekindReals.sig_not_dec
  Classical_Prop.classic
  FunctionalExtensionality.functional_extensionality_dep
)

fail() {
  printf 'proofs: %s\n' "$1" >&2
  exit 1
}

compile() { coqc -q -noglob -Q . Assay "$1" || fail "Coq rejects $1"; }

# Prints the start of a Coq file that loads every module, and never breaks a line.
preamble() {
  echo "From Assay Require ${modules[*]}."
  echo 'Set Printing Width 1000000.'
}

# Every constant that the modules declare, as Coq lists them: lemmas, examples and axioms too.
declared_names() {
  {
    preamble
    echo 'Set Search Output Name Only.'
    echo "Redirect \"declared\" Search _ inside ${modules[*]/#/Assay.}."
  } >Declared.v
  compile Declared.v >&2
  cat declared.out
}

# What the names on standard input rest on. One question about all of them walks the libraries
# once, where one for each would take about a second a time.
assumptions() {
  {
    preamble
    echo 'Definition everything :='
    sed 's/.*/  let used := @& in/'
    echo '  tt.'
    echo 'Redirect "assumed" Print Assumptions everything.'
  } >Assumed.v
  compile Assumed.v >&2
  sed -E '/^(Axioms:|Closed under the global context)?$/d; /^ /d; s/ : .*//' assumed.out
}

[[ $# == 1 ]] || fail 'usage: proofs/build.sh OUT_DIR'
command -v coqc >/dev/null || fail 'coqc is missing: install coq and libcoq-flocq'
sources=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
mkdir -p "$1"
out=$(cd "$1" && pwd -P)
[[ $out != "$sources" ]] || fail 'OUT_DIR must not be the folder of the sources'

digest=$(cd "$sources" && { coqc --version && sha256sum ./*.v build.sh theorems.txt; } | sha256sum)
if [[ -f $out/theorems.txt && -f $out/values.txt ]] && grep -qsxF "$digest" "$out/digest"; then
  echo 'proofs: up to date'
  exit
fi

rm -rf "$out/compiled" "$out"/{digest,theorems.txt,values.txt}
mkdir "$out/compiled"
cd "$out/compiled"
cp "$sources"/*.v .
modules=()
for file in $(coqdep -sort -Q . Assay ./*.v); do
  compile "$file"
  modules+=("$(basename "$file" .v)")
done

# The text only proposes the theorems' names: Coq fails on one that it has not checked.
for module in "${modules[@]}"; do
  sed -nE "s/^ *Theorem +([A-Za-z0-9_']+).*/Assay.$module.\1/p" <(cat "$module.v" && echo)
done >proposed.txt
declared_names >declared.txt
cat proposed.txt declared.txt | assumptions >assumed.txt
if refused=$(grep -vxF "${allowed_axioms[@]/#/-e}" assumed.txt); then
  fail "admitted or assumed, not proved: $refused"
fi

sed 's/.*\.//' proposed.txt | sort >theorems.txt
diff -u "$sources/theorems.txt" theorems.txt >&2 ||
  fail "theorems.txt is not what Coq checked: replace it with $PWD/theorems.txt"

# From Coq's [("kind", [[1; 2]; [3]]); ...] to a line "kind | 1 2 | 3" for each.
tr -d ' \n' <values.out |
  sed -E 's/%[a-z0-9_]+//g; s/^=\[\("//; s/\]\]\)\]:list.*/\n/; s/\]\]\);\("/\n/g' |
  sed -E 's/",\[\[|\];\[/ | /g; s/[()]//g; s/;/ /g' >"$out/values.txt"
cp theorems.txt "$out/theorems.txt"
echo "$digest" >"$out/digest"
echo "proofs: $(wc -l <theorems.txt) theorems checked"
