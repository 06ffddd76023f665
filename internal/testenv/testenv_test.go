package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// outcome records how a helper ends a test.
type outcome struct {
	testing.TB
	skipped, failed bool
}

func (o *outcome) Skipf(string, ...any)  { o.skipped = true }
func (o *outcome) Fatalf(string, ...any) { o.failed = true }

func TestSharedFailsWhereTheDataShouldBe(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "neptune"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "neptune", "vectors.jsonl"), []byte("{}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ dir, file string }{
		"no folder":    {filepath.Join(dir, "absent"), "vectors.jsonl"},
		"no file":      {dir, "registry"},
		"altered file": {dir, "vectors.jsonl"},
	} {
		t.Setenv("NEREID_SHARED", c.dir)
		o := &outcome{TB: t}
		if Shared(o, "neptune", c.file); o.skipped || !o.failed {
			t.Errorf("%s: skipped is %v and failed is %v", name, o.skipped, o.failed)
		}
	}
}
