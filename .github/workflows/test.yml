name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95

      - if: runner.os == 'Linux'
        run: .ci/run
        env:
          CHROMIUM: /usr/bin/google-chrome

      - if: runner.os == 'macOS'
        run: |
          brew install nginx postgresql@15 tmux
          PATH="$(brew --prefix postgresql@15)/bin:$PATH" scripts/test
        env:
          CHROMIUM: /Applications/Google Chrome.app/Contents/MacOS/Google Chrome

      - if: runner.os == 'Windows'
        run: scripts/test
        env:
          CHROMIUM: C:\Program Files\Google\Chrome\Application\chrome.exe
