# Builds the archive and the packages for each version tag, tries them in a clean Debian 13, and
# attaches them to that tag's release.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - name: Check that the tag is the release number
        run: test "v$(go run ./cmd/nereid --version | cut -d' ' -f2)" = "$GITHUB_REF_NAME"
      # The rig needs root to make its Debian.
      - name: Build and test
        run: |
          sudo git config --system --add safe.directory '*'
          sudo env "PATH=$PATH" make test-packages
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir "$RUNNER_TEMP/files"
          cp out/release/* out/deb/*.deb "$RUNNER_TEMP/files"
          cd "$RUNNER_TEMP/files"
          sha256sum -- * >SHA256SUMS
          export GH_REPO=$GITHUB_REPOSITORY
          gh release view "$GITHUB_REF_NAME" >/dev/null 2>&1 ||
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes "CHANGELOG.md says what has changed, and docs/install.md how to install."
          gh release upload "$GITHUB_REF_NAME" --clobber -- *
