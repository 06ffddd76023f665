package launcher

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheLeastRecentlyUsedCachesGoFirst(t *testing.T) {
	dir := t.TempDir()
	c := newShaderCache(dir)
	if err := os.Mkdir(dir+"/users-own", 0o700); err != nil {
		t.Fatal(err)
	}
	const size = 1 << 20
	for i, name := range []string{"a", "b", "c", "d", "e"} {
		folder, release := c.claim(name)
		if name != "a" { // the oldest, which stays in use
			release()
		}
		if err := errors.Join(os.WriteFile(folder+"/shaders", make([]byte, size), 0o600), os.Chtimes(folder, time.Time{}, time.Unix(int64(i+1), 0))); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		folders int
		bytes   int64
		want    string
	}{{5, 6 * size, "abcde"}, {3, 6 * size, "acde"}, {5, 3 * size / 2, "ae"}} {
		c.trim(step.folders, step.bytes)
		left, _ := filepath.Glob(c.root + "/*")
		if got := strings.ReplaceAll(strings.Join(left, ""), c.root+"/", ""); got != step.want {
			t.Errorf("with room for %d folders and %d bytes, %q are left, want %q", step.folders, step.bytes, got, step.want)
		}
	}
	if _, err := os.Stat(dir + "/users-own"); err != nil {
		t.Error(err)
	}
}
