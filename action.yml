name: assay
description: Check GPU kernels against an exact oracle, on a runner that has no GPU
inputs:
  run:
    description: The commands to run, with assay on the path
    default: assay gate assay.toml --report gate.md
  wheel:
    description: A wheel's path. Without one, this commit's is built once and cached.
    default: ""
  extras:
    description: cuda brings NVIDIA's compilers, which are under NVIDIA's licence
    default: ""
runs:
  using: composite
  steps:
    - id: key
      if: inputs.wheel == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find . -type f -not -path './.git/*' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=assay-wheel-$ImageOS-$(python3 -c 'import sys; print(sys.implementation.cache_tag)')-${sources%% *}" >> "$GITHUB_OUTPUT"
    - if: inputs.wheel == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/assay-wheel
        key: ${{ steps.key.outputs.key }}
    - shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        if [ -z "$WHEEL" ]; then
          if [ ! -d "$RUNNER_TEMP/assay-wheel" ]; then
            "$GITHUB_ACTION_PATH/dev" wheel
            cp -r "$GITHUB_ACTION_PATH/dist" "$RUNNER_TEMP/assay-wheel"
          fi
          WHEEL=$(echo "$RUNNER_TEMP"/assay-wheel/*.whl)
        fi
        python3 -m pip install "$WHEEL${EXTRAS:+[$EXTRAS]}"
    - shell: bash
      env:
        COMMANDS: ${{ inputs.run }}
      run: bash -euo pipefail -c "$COMMANDS"
