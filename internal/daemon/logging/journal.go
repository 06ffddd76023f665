package logging

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"regexp"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

const journalSocket = "/run/systemd/journal/socket"

// preferJournal is true under libvirt, which discards a back end's standard
// error, and under systemd, where entries gain their priority.
func preferJournal() bool {
	if stream, _ := journal.StderrIsJournalStream(); stream {
		return true
	}
	stderr, err := os.Stderr.Stat()
	if err != nil {
		return true
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(stderr, null)
}

// journalWriter sends each line as one entry. It holds a connected socket
// because journal.Send looks the path up each time, which a sandbox may forbid.
type journalWriter struct {
	net.Conn
	fields string
}

func dialJournal(path, vm string) (*journalWriter, error) {
	conn, err := net.Dial("unixgram", path)
	if err != nil {
		return nil, err
	}
	fields := "SYSLOG_IDENTIFIER=nereid\n"
	if vm != "" {
		fields += "NEREID_VM=" + safetext.Escape(vm) + "\n"
	}
	return &journalWriter{conn, fields}, nil
}

var (
	leadingLevel = regexp.MustCompile(`^(?:level=|\{"level":")([A-Z]+)`)
	priorities   = map[string]journal.Priority{
		"DEBUG": journal.PriDebug, "INFO": journal.PriInfo, "WARN": journal.PriWarning, "ERROR": journal.PriErr,
	}
)

// Write takes one line from a slog handler, which holds no other line end.
func (w *journalWriter) Write(line []byte) (int, error) {
	priority := journal.PriInfo
	if m := leadingLevel.FindSubmatch(line); m != nil {
		priority = priorities[string(m[1])]
	}
	_, err := fmt.Fprintf(w.Conn, "PRIORITY=%d\n%sMESSAGE=%s\n", priority, w.fields, bytes.TrimSuffix(line, []byte("\n")))
	return len(line), err
}
