name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  build:
    name: Build the RPMs, debs and binaries
    runs-on: ubuntu-latest
    timeout-minutes: 20
    # The tests check these files as Debian 12 builds them.
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates debhelper git make rpm
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: The tag must name the spec's version
        run: test "$GITHUB_REF_NAME" = "v$(make -s version)"
      # go.mod names the oldest Go that will do. A release should have the latest fixes.
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: make release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: build/release
          if-no-files-found: error

  publish:
    name: Draft the release
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - run: gh release create "$GITHUB_REF_NAME" release/* --repo "$GITHUB_REPOSITORY" --title "gresgen ${GITHUB_REF_NAME#v}" --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
