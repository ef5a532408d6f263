name: Set up wavetank
description: Install wavetank, the AMD GPU emulator, and cache Triton's compilations
branding:
  icon: cpu
  color: blue

inputs:
  gpu:
    description: The GPU that later steps emulate, unless they name another
    default: gfx950
  package:
    description: What pip installs, such as a wheel or wavetank==VERSION. By default the action's own commit is built
    default: ""

runs:
  using: composite
  steps:
    - name: Install wavetank
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        GPU: ${{ inputs.gpu }}
      run: |
        if [ -z "$PACKAGE" ]; then
          rustup toolchain install 1.95 --profile minimal
          export RUSTUP_TOOLCHAIN=1.95
        fi
        python -m pip install "${PACKAGE:-$GITHUB_ACTION_PATH}"
        wavetank run --quiet --gpu "$GPU" -- true
        {
          echo "WAVETANK_GPU=$GPU"
          echo "TRITON_CACHE_DIR=$RUNNER_TEMP/wavetank/triton"
          echo "TORCHINDUCTOR_CACHE_DIR=$RUNNER_TEMP/wavetank/inductor"
        } >> "$GITHUB_ENV"
    # Each entry of these caches is named by its own inputs, so an older cache is safe to start from.
    - name: Cache the compilations
      uses: actions/cache@v4
      with:
        path: |
          ${{ runner.temp }}/wavetank
          ~/.cache/wavetank/torch
        key: wavetank-${{ github.job }}-${{ inputs.gpu }}-${{ github.sha }}
        restore-keys: wavetank-${{ github.job }}-${{ inputs.gpu }}-
