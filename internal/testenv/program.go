package testenv

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// Program builds one of the project's programs and returns its path. The name is that of a folder
// in cmd/, or the path of any main package from the top of the checkout, starting with "./".
//
// All programs land in one folder, so nereid finds the plugins that the test has asked for.
// Plugins are built with cgo and everything else without, so that it also runs in a guest.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	pkg, cgo := name, "CGO_ENABLED=0"
	if !strings.HasPrefix(name, "./") {
		pkg = "./cmd/" + name
	}
	if strings.HasPrefix(pkg, "./cmd/nereid-") {
		cgo = "CGO_ENABLED=1"
	}
	return once(tb, "program "+pkg, func() (string, error) {
		dir := filepath.Join(Root(), "out", "test-bin")
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return "", err
		}
		// The tests of several packages may ask for the same program at once.
		program := filepath.Join(dir, path.Base(pkg))
		_, err := output(hostCommand("flock", program+".lock",
			"env", cgo, "go", "-C", Root(), "build", "-buildvcs=false", "-o", program, pkg))
		return program, err
	})
}
