name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo xtask wheel
      - id: wheel
        run: echo "path=$(ls target/xtask/dist/*.whl)" >> "$GITHUB_OUTPUT"
      - uses: ./
        with:
          package: ${{ steps.wheel.outputs.path }}
      - name: Check that the tag names this version
        run: test "$(wavetank --version)" = "wavetank ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: target/xtask/dist/*.whl

  publish:
    needs: build
    runs-on: ubuntu-latest
    # PyPI must know this workflow and environment as a trusted publisher.
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
