name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest image, because the program links to its C library.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc, extension: .exe }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      EXTENSION: ${{ matrix.extension }}
      # `cargo mira init` writes this source to the user's manifest.
      MIRA_SOURCE_ID: git+${{ github.server_url }}/${{ github.repository }}#${{ github.sha }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup default 1.100

      - name: Build the programs
        run: cargo install --locked --path cargo-mira --root staging

      - name: Check that the tag names this version
        run: test "$(staging/bin/mira --version)" = "cargo-mira ${GITHUB_REF_NAME#v}"

      - name: Build the archive, the wheel and the npm package
        run: |
          python3 -m pip install wheel
          scripts/package packages "staging/bin/mira$EXTENSION"
          mv packages/mira-eval-*.tgz "packages/mira-eval-${GITHUB_REF_NAME#v}-$TARGET.tgz"
          cp LICENSE staging/bin
          tar -czf "packages/cargo-mira-$TARGET.tgz" -C staging/bin .

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: packages

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." ./*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
