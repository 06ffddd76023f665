package testenv

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Renderers names the programs that load a GPU driver.
var Renderers = []string{"nereid-d3d11", "nereid-virgl"}

// Program builds one of the project's programs and returns its path. The name is that of a folder
// in cmd/, or the path of any main package from the top of the checkout, starting with "./".
//
// All programs land in one folder, so nereid finds the plugins that the test has asked for.
// Renderers are built with cgo and everything else without, so that it also runs in a guest.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	pkg, cgo := name, "CGO_ENABLED=0"
	if !strings.HasPrefix(name, "./") {
		pkg = "./cmd/" + name
	}
	if slices.Contains(Renderers, name) {
		cgo = "CGO_ENABLED=1"
	}
	return build(tb, cgo, pkg, path.Base(pkg), "build")
}

// Tests builds the tests of a package, whose path starts with "./", as a program that runs in a guest.
func Tests(tb testing.TB, pkg string) string {
	tb.Helper()
	return build(tb, "CGO_ENABLED=0", pkg, path.Base(pkg)+".test", "test", "-c")
}

func build(tb testing.TB, cgo, pkg, name string, verb ...string) string {
	tb.Helper()
	return once(tb, "program "+name+" from "+pkg, func() (string, error) {
		dir := filepath.Join(Root(), "out", "test-bin")
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return "", err
		}
		// The tests of several packages may ask for the same program at once.
		program := filepath.Join(dir, name)
		_, err := output(hostCommand(slices.Concat(
			[]string{"flock", program + ".lock", "env", cgo, "go", "-C", Root()}, verb, []string{"-buildvcs=false", "-o", program, pkg})...))
		return program, err
	})
}
