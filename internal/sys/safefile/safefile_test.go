package safefile

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func expect(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	got, readErr := os.ReadFile(path)
	info, statErr := os.Lstat(path)
	must(t, readErr, statErr)
	if string(got) != content || info.Mode() != mode {
		t.Errorf("%s holds %q with mode %v, want %q with %v", path, got, info.Mode(), content, mode)
	}
}

func expectEntries(t *testing.T, folder string, count int) {
	t.Helper()
	if entries, err := os.ReadDir(folder); err != nil || len(entries) != count {
		t.Errorf("%s holds %v, want %d entries (%v)", folder, entries, count, err)
	}
}

func TestNothingIsOverwrittenAndNoLinkIsFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("disk", []byte("QFI"), 0o600), os.WriteFile("empty", nil, 0o600), os.WriteFile("old.png", []byte(pngSignature), 0o600),
		os.Mkdir("folder", 0o700), os.Symlink("old.png", "link"), os.Symlink("absent", "dangling"), os.Symlink("folder", "linked"),
		unix.Mkfifo("pipe", 0o600))
	for path, want := range map[string]string{
		"disk": "exists", "empty": "exists", "folder": "exists", "link": "exists", "dangling": "exists", "pipe": "exists",
		"linked/new": "linked is a symbolic link to folder", "absent/new": "no such file", "disk/new": "not a directory",
		"": "not the name of a file", "folder/": "not the name of a file",
	} {
		_, createErr := Create(path)
		for _, err := range []error{createErr, WritePNG(path, text("new"))} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %v, want %q", path, err, want)
			}
		}
	}
	if _, err := Create("old.png"); err == nil {
		t.Error("Create took the place of a picture")
	}
	expect(t, "disk", "QFI", 0o600)
	expect(t, "old.png", pngSignature, 0o600)
	expectEntries(t, ".", 8)
	expectEntries(t, "folder", 0)
}

func TestAPictureIsReplacedWholeOrNotAtAll(t *testing.T) {
	folder := t.TempDir()
	path, old := folder+"/"+strings.Repeat("n", unix.NAME_MAX), pngSignature+"old"
	must(t, os.WriteFile(path, []byte(old), 0o600), os.Chmod(path, 0o644), os.Link(path, folder+"/copy"))
	if err := WritePNG(path, func(io.Writer) error { return unix.ENOSPC }); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("a failed write gave %v", err)
	}
	expect(t, path, old, 0o644)

	must(t, WritePNG(path, text(pngSignature+"new")))
	expect(t, path, pngSignature+"new", 0o600)
	expect(t, folder+"/copy", old, 0o644)

	late := folder + "/late"
	if WritePNG(late, func(io.Writer) error { return os.WriteFile(late, []byte("notes"), 0o600) }) == nil {
		t.Error("a file that appeared during the write was replaced")
	}
	expect(t, late, "notes", 0o600)
	expectEntries(t, folder, 3)
}

func TestCreateMakesAPrivateFile(t *testing.T) {
	path := t.TempDir() + "/trace"
	f, err := Create(path)
	must(t, err)
	must(t, Fill(f, text("calls")), f.Close())
	expect(t, path, "calls", 0o600)
}
