name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # The tests make namespaces and cgroups, and expect Debian 12's Slurm and rocm-smi.
    container:
      image: debian:12
      options: --privileged
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some tests build the last release.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run

  rpm:
    name: RPMs on ${{ matrix.distribution }} ${{ matrix.release }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        distribution: [rockylinux/rockylinux, almalinux]
        release: [8, 9, 10]
    container: ${{ matrix.distribution }}:${{ matrix.release }}
    steps:
      - run: dnf -y install epel-release git golang make rpm-build tar && dnf -y install bats
      - uses: actions/checkout@v4
      - run: make rpm GOFLAGS=-buildvcs=false
      - name: Install, AMD's repository first
        run: |
          dnf -y install build/rpm/RPMS/x86_64/gresgen-rocm-release-*.rpm
          dnf -y install build/rpm/RPMS/x86_64/*.rpm
      - run: gresgen detect --from examples/mi250x.snapshot
      - run: DELIM='' bats packaging/openhpc/gresgen.bats
