# shellcheck shell=bash
# building Gio's rendering tests for Windows
# makes: host

out=$1 package=gioui.org/gpu/internal/rendertest
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
export GOOS=windows GOARCH=amd64 CGO_ENABLED=0 GOFLAGS='-mod=mod -trimpath' GOWORK=off
go mod init programs
go get gioui.org@v0.9.0
# Without these tags it would fall back to another API.
go test -vet=off -tags=noopengl,novulkan -c -o "$out/gio-tests.exe" $package
cp -r --no-preserve=mode "$(go list -f '{{.Dir}}' $package)/refs" "$out/"
