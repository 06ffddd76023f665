package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestCommittedOutputIsCurrent(t *testing.T) {
	files, err := generate(testenv.Root(), testenv.Shared(t, "neptune", "registry"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(testenv.Root(), name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v); run make generate", name, err)
		}
	}
}
