package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/internal/version"
	"github.com/nereid-gpu/nereid/qmp"
)

// Only the end of a long log goes in.
const (
	maxLogLines = 5000
	maxLogBytes = 4 << 20
)

func fromBytes(read func(context.Context) ([]byte, error)) func(context.Context) (io.ReadCloser, error) {
	return func(ctx context.Context) (io.ReadCloser, error) {
		contents, err := read(ctx)
		return io.NopCloser(bytes.NewReader(contents)), err
	}
}

var hostFacts = regexp.MustCompile(`(?m)^(PRETTY_NAME=|model name\s*:|MemTotal:|DRIVER=|PCI_ID=|NVRM version:).*\n`)

// Host describes Nereid's version and the host, without the host's name.
func Host() Part {
	return Part{Name: "host.txt", Description: "The versions of Nereid, the kernel and the distribution; the CPU, RAM and GPUs", Open: fromBytes(func(context.Context) ([]byte, error) {
		var kernel unix.Utsname
		err := unix.Uname(&kernel)
		text := fmt.Appendf(nil, "nereid %s\nLinux %s %s\n", version.String(), unix.ByteSliceToString(kernel.Release[:]), unix.ByteSliceToString(kernel.Machine[:]))
		gpus, _ := filepath.Glob("/sys/class/drm/renderD*/device/uevent") // The pattern is well formed.
		for _, file := range append([]string{"/etc/os-release", "/proc/cpuinfo", "/proc/meminfo", "/proc/driver/nvidia/version"}, gpus...) {
			contents, _ := os.ReadFile(file) // A host need not have each of them.
			text = append(text, bytes.Join(slices.CompactFunc(hostFacts.FindAll(contents, -1), bytes.Equal), nil)...)
		}
		return text, err
	})}
}

// Doctor holds what a "nereid doctor" command prints, whatever its verdict.
func Doctor(argv []string) Part {
	return Part{Name: "doctor.txt", Description: "What 'nereid doctor' says, with the names of users and folders", Open: fromBytes(func(ctx context.Context) ([]byte, error) {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its device
		out, err := cmd.CombinedOutput()
		if len(out) > 0 {
			return out, nil
		}
		return nil, err
	})}
}

// Settings holds the flags that the configuration files and the command line come to.
func Settings(flags []string, err error) Part {
	return Part{Name: "settings.txt", Description: "The settings from the configuration files", Open: fromBytes(func(context.Context) ([]byte, error) {
		return []byte(strings.Join(flags, "\n") + "\n"), err
	})}
}

// withDevice connects to the device whose socket find returns.
func withDevice(find func() (string, error), read func(context.Context, *qmp.Client, string) ([]byte, error)) func(context.Context) (io.ReadCloser, error) {
	return fromBytes(func(ctx context.Context) ([]byte, error) {
		socket, err := find()
		if err != nil {
			return nil, err
		}
		c, err := console.Dial(ctx, socket, false)
		if err != nil {
			return nil, err
		}
		defer func() { _ = c.Close() }()
		return read(ctx, c, socket)
	})
}

// Device holds the running device's answers to QMP's queries.
func Device(find func() (string, error)) Part {
	return Part{Name: "device.json", Description: "The running device's limits, counters and contexts, with the names of the guest's programs", Open: withDevice(find,
		func(ctx context.Context, c *qmp.Client, _ string) ([]byte, error) {
			contexts, err := console.Contexts(ctx, c)
			if err != nil {
				return nil, err
			}
			answers := map[string]json.RawMessage{}
			answers["query-contexts"], err = json.Marshal(contexts)
			for _, command := range []string{"query-version", "query-device", "query-capsets", "query-stats"} {
				if err == nil {
					answers[command], err = console.Call[json.RawMessage](ctx, c, command, qapi.None{})
				}
			}
			if err != nil {
				return nil, err
			}
			return json.MarshalIndent(answers, "", "  ")
		})}
}

// Screen holds a picture of the first output.
func Screen(find func() (string, error)) Part {
	return Part{Name: "screen.png", Description: "GUEST CONTENT: what the screen shows", Asked: true, Open: withDevice(find,
		func(ctx context.Context, c *qmp.Client, socket string) ([]byte, error) {
			dir, err := os.MkdirTemp("", "nereid-report")
			if err != nil {
				return nil, err
			}
			defer func() { _ = os.RemoveAll(dir) }()
			// The device follows no symbolic link.
			direct, err := filepath.EvalSymlinks(dir)
			if err != nil {
				return nil, err
			}
			if err := console.Screendump(ctx, c, socket, direct+"/screen.png", 0); err != nil {
				return nil, err
			}
			return os.ReadFile(direct + "/screen.png")
		})}
}

// Trace holds a copy of a trace.
func Trace(path string) Part {
	return Part{Name: "program.trace", Description: "GUEST CONTENT: all that the traced program drew", Asked: true,
		Open: func(context.Context) (io.ReadCloser, error) { return os.Open(path) }}
}

const logContents = "the names of the guest's programs and what their renderers printed"

// Journal holds the end of the log of one VM, or of all VMs, from the journal.
func Journal(vm string) Part {
	return Part{Name: "journal.txt", Description: "The end of the log, with " + logContents, Open: fromBytes(func(ctx context.Context) ([]byte, error) {
		args := []string{"--quiet", "--no-pager", "--no-hostname", "--output=short-iso-precise", "--lines=" + strconv.Itoa(maxLogLines), "SYSLOG_IDENTIFIER=nereid"}
		if vm != "" {
			args = append(args, "NEREID_VM="+safetext.Escape(vm))
		}
		out, err := exec.CommandContext(ctx, "journalctl", args...).Output()
		if err == nil && len(out) == 0 {
			err = errors.New("the journal shows no entries; give a log file with --log")
		}
		return out, err
	})}
}

// LogFile holds the end of a log file. Unless the user named the file, it may be another user's, who
// could have put a link or a pipe in its place.
func LogFile(path string, asked bool) Part {
	return Part{Name: "log.txt", Description: "The end of " + path + ", with " + logContents, Asked: asked, Open: fromBytes(func(context.Context) ([]byte, error) {
		flags := os.O_RDONLY | syscall.O_NONBLOCK
		if !asked {
			flags |= syscall.O_NOFOLLOW
		}
		f, err := os.OpenFile(path, flags, 0)
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		info, err := f.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a plain file", path)
		}
		return io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-maxLogBytes), maxLogBytes))
	})}
}
