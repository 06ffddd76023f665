package listen

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestUnix(t *testing.T) {
	dir := testenv.TempDir(t)
	path := filepath.Join(dir, "s")
	refused := func(path, want string) {
		t.Helper()
		if _, err := Unix(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	first, err := Unix(path)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info.Mode(), err)
	}
	refused(path, "in use")

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := Unix(path)
	if err != nil {
		t.Fatalf("a stale socket was not replaced: %v", err)
	}
	if err := second.Close(); err != nil {
		t.Fatal(err)
	}

	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	refused(path, "not a socket")
	refused("@abstract", "open to every user")
	refused(filepath.Join(dir, strings.Repeat("x", maxPath)), "shorter")
}
