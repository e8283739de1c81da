# Copy to .github/workflows/assay.yml. The variable ASSAY_REPOSITORY names where you keep assay's
# source, as owner/name, and ASSAY_COMMIT the commit of it to use.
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
    # For nvcc. The kernels run on assay's emulator, so the runner needs no GPU.
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    env:
      ASSAY_CACHE_DIR: .assay-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.ASSAY_REPOSITORY }}
          ref: ${{ vars.ASSAY_COMMIT }}
          path: .assay
      - uses: actions/cache@v4
        with:
          path: .assay-cache
          key: assay-${{ github.sha }}
          restore-keys: assay-
      - run: .assay/dev build
      - name: Gate
        run: |
          baseline=
          if [ -f gate-baseline.json ]; then baseline=--baseline=gate-baseline.json; fi
          .assay/build/bin/assay gate assay.toml $baseline --json gate.json \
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
