package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
)

// AsOnALargeHost runs the package's tests that match a pattern in a process that takes itself to have
// sixteen processors. Threads then spin and share copies, which they never do on a small host.
// The pattern must not match the caller, unless that takes another way there.
func AsOnALargeHost(t *testing.T, pattern string) {
	t.Helper()
	const marker = "NEREID_TEST_LARGE_HOST"
	if os.Getenv(marker) != "" {
		t.Fatal("the test would start itself for ever")
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run="+pattern)
	again.Env = append(os.Environ(), "GOMAXPROCS=16", marker+"=1")
	if printed, err := again.CombinedOutput(); err != nil || !bytes.Contains(printed, []byte("--- PASS")) {
		t.Fatalf("no test passed, or one failed: %v\n%s", err, printed)
	}
}
