package bounds

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/qmp"
)

const mib = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a device whose address space, shared memory included, can grow by only so much.
func start(t *testing.T, room uint64, flags ...string) *frontend.Machine {
	t.Helper()
	if testing.Short() {
		t.Skip("moves large pictures")
	}
	m := frontendtest.StartCommand(t, exec.Command(testenv.Program(t, "nereid"), append(flags, "--d3d11=off")...), frontend.Options{})
	testenv.CapMemory(t, m.PID, unix.RLIMIT_AS, room)
	return m
}

func create2D(id, side uint32) []byte {
	return frontend.Request(gpu.Header{Type: gpu.CmdResourceCreate2D}, gpu.ResourceCreate2D{ResourceID: id, Format: gpu.FormatB8G8R8X8, Width: side, Height: side})
}

func TestAHugeBackingListIsRefused(t *testing.T) {
	const entries = 61 * mib / 16
	m := start(t, 100*mib, "--memory=16M")
	must(t, m.Do(t.Context(), create2D(1, 1)))
	pages, err := m.Alloc(4096)
	must(t, err)
	list := bytes.Repeat(gpu.Append(nil, gpu.MemEntry{Addr: pages.Entries()[0].Addr, Length: 4}), entries)
	err = m.Do(t.Context(), frontend.Request(gpu.Header{Type: gpu.CmdResourceAttachBacking}, gpu.ResourceAttachBacking{ResourceID: 1, NrEntries: entries}, list...))
	if !strings.Contains(fmt.Sprint(err), "OUT_OF_MEMORY") {
		t.Errorf("the answer is %v", err)
	}
	must(t, m.Do(t.Context(), create2D(2, 1)))
}

func TestManyScreendumpsOfA4KScreen(t *testing.T) {
	m, dir := start(t, 500*mib), t.TempDir()
	screen, err := m.NewSurface(t.Context(), 3840, 2160)
	must(t, err)
	must(t, screen.Present(t.Context()))
	var clients sync.WaitGroup
	for i := range 32 {
		clients.Go(func() {
			client, err := qmp.Dial(t.Context(), m.QMP)
			if err == nil {
				_, err = qmp.Call[qapi.None](t.Context(), client, "screendump", qapi.Screendump{Filename: filepath.Join(dir, fmt.Sprint(i))})
				err = errors.Join(err, client.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
}

func TestChangesOfTheLargestMode(t *testing.T) {
	const side = 8192 // 256 MiB
	m := start(t, (1100+150)*mib, "--memory=1100M")
	must(t, m.Do(t.Context(), create2D(1, side)))
	for i := range uint32(6) {
		shown := gpu.Rect{Width: side - i%2, Height: side}
		must(t, m.Do(t.Context(), frontend.Request(gpu.Header{Type: gpu.CmdSetScanout}, gpu.SetScanout{Rect: shown, ResourceID: 1})))
		must(t, m.Do(t.Context(), frontend.Request(gpu.Header{Type: gpu.CmdResourceFlush}, gpu.ResourceFlush{Rect: shown, ResourceID: 1})))
	}
	must(t, m.Do(t.Context(), create2D(2, 1)))
}

// capped runs nereid with 256 MiB for its own data, and returns what it prints.
func capped(t *testing.T, args ...string) string {
	t.Helper()
	testenv.Program(t, "nereid-lab")
	printed, _ := exec.Command("prlimit", append([]string{fmt.Sprint("--data=", 256*mib), testenv.Program(t, "nereid")}, args...)...).CombinedOutput()
	return string(printed)
}

func TestDecodingADamagedFileOf3GiB(t *testing.T) {
	var flipped bytes.Buffer
	w := trace.NewWriter(&flipped, 2)
	must(t, errors.Join(w.Commands(transport.AppendRelease(nil, 1), nil), w.Close()))
	flipped.Bytes()[16+7] ^= 0x40 // in the first record's length
	for want, content := range map[string][]byte{"damaged": flipped.Bytes(), "over the limit": bytes.Repeat([]byte("text"), 100)} {
		path := filepath.Join(t.TempDir(), "file")
		must(t, errors.Join(os.WriteFile(path, content, 0o600), os.Truncate(path, 3<<30)))
		if printed := capped(t, "decode", path); !strings.Contains(printed, want) {
			t.Errorf("want %q, got %.500s", want, printed)
		}
	}
}

func TestAConfigurationOf10000Lines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "conf")
	must(t, os.WriteFile(path, []byte(strings.Repeat("outputs = 2\n", 10_000)+"last = 1\n"), 0o600))
	if printed := capped(t, "--config="+path); !strings.Contains(printed, `:10001: unknown key "last"`) {
		t.Errorf("got %.500s", printed)
	}
}
