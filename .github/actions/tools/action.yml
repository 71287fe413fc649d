name: Tools
description: Installs what the Makefile needs beyond the runner's compilers, Java and Maven
runs:
  using: composite
  steps:
    - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      shell: bash
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
