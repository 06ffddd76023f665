# shellcheck shell=bash
# installing golangci-lint
# makes: host
out=$1 version=2.12.2

# conda-forge's build saves minutes of compiling, where its client happens to be installed.
if micromamba create --yes --quiet --prefix "$out/env" --override-channels -c conda-forge --no-deps "golangci-lint=$version"; then
	cp "$out/env/bin/golangci-lint" "$out/"
else
	GOFLAGS='' CGO_ENABLED=0 GOBIN=$out go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
rm -rf "$out/env"
"$out/golangci-lint" version
