// Package report collects what a bug report needs into one zip file. What a guest has
// drawn goes in only if the user asks for it.
package report

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/safefile"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// Part is one file in the report.
type Part struct {
	Name, Description string
	// Open returns the file's contents. A part that cannot be opened is left out, and the list says why.
	Open func(ctx context.Context) (io.ReadCloser, error)
	// Asked says that the user named this part, so the report fails without it.
	Asked bool
}

// Write makes a new file, for its owner alone, and returns the list of what it holds.
func Write(ctx context.Context, path string, parts []Part) (list string, err error) {
	f, err := safefile.Create(path)
	if err != nil {
		return "", err
	}
	archive := zip.NewWriter(f)
	list, err = fill(ctx, archive, parts)
	if err = errors.Join(err, archive.Close(), f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return list, nil
}

func fill(ctx context.Context, archive *zip.Writer, parts []Part) (string, error) {
	var list strings.Builder
	table := tabwriter.NewWriter(&list, 0, 0, 2, ' ', 0)
	var missing string
	for _, part := range parts {
		contents, err := part.Open(ctx)
		switch {
		case ctx.Err() != nil:
			return "", context.Cause(ctx)
		case err != nil && part.Asked:
			return "", fmt.Errorf("%s: %w", part.Name, err)
		case err != nil:
			missing += fmt.Sprintf("Left out: %s (%s)\n", part.Name, safetext.Escape(err.Error()))
			continue
		}
		if err := errors.Join(add(archive, part.Name, contents), contents.Close()); err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\n", part.Name, safetext.Escape(part.Description)) // It writes to memory.
	}
	_ = table.Flush()
	list.WriteString(missing)
	return list.String(), add(archive, "contents.txt", strings.NewReader(list.String()))
}

func add(archive *zip.Writer, name string, contents io.Reader) error {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
	header.SetMode(fs.FileMode(0o600))
	w, err := archive.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(w, contents)
	}
	return err
}
