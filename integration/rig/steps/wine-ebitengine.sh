# shellcheck shell=bash
# building Ebitengine's tests and its Blocks game for Windows
# makes: host

out=$1 module=github.com/hajimehoshi/ebiten/v2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
export GOOS=windows GOARCH=amd64 CGO_ENABLED=0 GOFLAGS='-mod=mod -trimpath' GOWORK=off
go mod init programs
go get $module@v2.10.6
go test -vet=off -c -o "$out/ebitengine-tests.exe" $module
go build -o "$out/blocks.exe" $module/examples/blocks
