// Package testenv gives tests the checkout, the shared protocol data, freshly built programs and
// the rig: the Debian root that has QEMU, DXVK and lavapipe.
//
// Everything here works both on the host and inside the rig, so a plain "go test" is enough. The
// go command cannot see that a test depends on the programs it starts: pass -count=1.
package testenv

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var root = sync.OnceValue(func() string {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "integration", "rig", "rig")); err == nil {
			return dir
		}
	}
	panic("testenv: the working directory is not in a checkout of Nereid")
})

// Root returns the top folder of the checkout.
func Root() string { return root() }

// sharedSums has the SHA-256 sums of upstream's test data. The generator checks the registry's.
var sharedSums = map[string]string{
	"neptune/vectors.jsonl":   "0760e87bb56c67a6796af6f1fe1c3c40442d2076119691387443f5f6fbd699af",
	"neptune/draw-stream.bin": "4026bbc39faddf9ada7ad2cce1a05a8cdc898ffdcd86fd0ae3d6b6ae91bcfa50",
}

// Shared returns the path of a file in the folder that NEREID_SHARED names, by default ../shared
// from the checkout. It skips the test only if that variable is unset and the default folder does
// not exist. Otherwise a file that is missing or altered fails the test.
func Shared(tb testing.TB, elem ...string) string {
	tb.Helper()
	named := os.Getenv("NEREID_SHARED")
	dir := cmp.Or(named, filepath.Join("..", "shared"))
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(Root(), dir)
	}
	if _, err := os.Stat(dir); err != nil && named == "" {
		tb.Skipf("needs upstream's protocol data; set NEREID_SHARED to the folder that holds neptune/: %v", err)
	}
	name := filepath.Join(elem...)
	if err := checkShared(dir, name); err != nil {
		tb.Fatalf("upstream's protocol data: %v", err)
	}
	return filepath.Join(dir, name)
}

func checkShared(dir, name string) error {
	path := filepath.Join(dir, name)
	want, ok := sharedSums[name]
	if !ok {
		_, err := os.Stat(path)
		return err
	}
	data, err := os.ReadFile(path)
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); err == nil && got != want {
		return fmt.Errorf("%s has the SHA-256 sum %s, not %s", path, got, want)
	}
	return err
}

// TempDir is like tb.TempDir, but the path is short enough for a Unix socket whatever the test's name.
func TempDir(tb testing.TB) string {
	tb.Helper()
	dir, err := os.MkdirTemp("", "nereid-")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			tb.Error(err)
		}
	})
	return dir
}

var results sync.Map // of func() (string, error), by key

// once returns what the first call with the same key made, and fails the test if that failed.
func once(tb testing.TB, key string, build func() (string, error)) string {
	tb.Helper()
	first, _ := results.LoadOrStore(key, sync.OnceValues(build))
	result, err := first.(func() (string, error))()
	if err != nil {
		tb.Fatal(err)
	}
	return result
}

// output runs cmd and returns its trimmed standard output.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
