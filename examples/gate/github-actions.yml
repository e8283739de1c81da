# Copy to .github/workflows/assay.yml. Put where you keep assay's source, and a commit of it, in
# place of OWNER/assay@COMMIT.
name: assay
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  security-events: write
jobs:
  gate:
    runs-on: ubuntu-latest
    # The kernels run on assay's emulator, so the runner needs no GPU.
    env:
      ASSAY_CACHE_DIR: .assay-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: .assay-cache
          key: assay-${{ github.sha }}
          restore-keys: assay-
      - uses: OWNER/assay@COMMIT
        with:
          extras: cuda
          run: |
            baseline=
            if [ -f gate-baseline.json ]; then baseline=--baseline=gate-baseline.json; fi
            assay gate assay.toml $baseline --json gate.json \
              --report gate.html --report gate.md --report gate.sarif
      - if: always() && hashFiles('gate.md') != ''
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"
      - if: always() && hashFiles('gate.sarif') != ''
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: gate.sarif
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: evidence
          path: |
            gate.json
            gate.html
            assay-out
