package d3d11

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// The tests in this file are about a renderer's own memory, so each renderer is a process.

// rendererVariable makes the test program a renderer.
const rendererVariable = "NEREID_TEST_RENDERER"

func serveInherited() {
	conn, err := renderer.Inherited()
	if err == nil {
		err = executor.Serve(conn, executor.Options{WireVersion: 2, Backends: []executor.Backend{New(realLibrary)}, Log: slog.Default()})
	}
	if err != nil {
		panic(err)
	}
	os.Exit(0)
}

// ownProcess is a renderer.Source, and a renderer that it has started.
type ownProcess struct {
	*exec.Cmd
	conn *renderer.Conn
}

func (ownProcess) Open(context.Context) (renderer.Process, error) {
	near, far, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		return nil, err
	}
	defer unixfd.Close(far)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = append(os.Environ(), rendererVariable+"=1"), []*os.File{far}, os.Stderr
	return ownProcess{cmd, renderer.NewConn(near)}, cmd.Start()
}

func (p ownProcess) Conn() *renderer.Conn { return p.conn }
func (p ownProcess) PID() int             { return p.Process.Pid }
func (p ownProcess) Kill()                { _ = errors.Join(p.conn.Close(), p.Process.Kill()) }

func startProcess(t *testing.T, memory uint64) *app {
	t.Helper()
	m := (&machine{t: t}).boot(ownProcess{}, slog.New(slog.NewTextHandler(t.Output(), nil)))
	m.device.SetLimits(device.Limits{Memory: memory, HangTimeout: patience})
	return m.launch(client.Options{SyncCreation: true})
}

// peakMemory gives the most that the renderer has had resident.
func (a *app) peakMemory() uint64 {
	a.t.Helper()
	process, err := procfs.NewProc(a.device.Contexts()[0].PID)
	must(a.t, err)
	status, err := process.NewStatus()
	must(a.t, err)
	return status.VmHWM
}

func TestTexturesCountOnceAndLeaveNoMemoryBehind(t *testing.T) {
	const limit, size = 192 * mib, 16 * mib
	a := startProcess(t, limit)
	var live []d3d.ID
	for id, hr := a.target(); hr == d3d.S_OK; id, hr = a.target() {
		live = append(live, id)
		a.clear(id, 1, 2, 3)
		a.Immediate.Flush()
	}
	// The process itself and the guest's blobs take less than half.
	if n := len(live); n*size < limit/2 || n*size >= limit {
		t.Fatalf("%d textures of 16 MiB fit in 192 MiB", n)
	}
	full := a.peakMemory()
	a.Client.Release(live...)

	// DXVK keeps a released texture until it has cleared it and flushed, and this program asks for neither.
	for range 3 * limit / size {
		id, hr := a.target()
		must(t, hr.Err())
		a.clear(id, 1, 2, 3)
		a.Client.Release(id)
	}
	if peak := a.peakMemory(); peak > full+limit/2 {
		t.Errorf("with one texture live the renderer reached %d MiB, and when it was full %d", peak/mib, full/mib)
	}
}

func TestValidShadersAreHeldToTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles shaders for several seconds")
	}
	const limit = 80 * mib
	a := startProcess(t, limit)
	code, err := os.ReadFile(filepath.Join(testenv.Root(), "internal/lab/scene/shaders/demo.ps_body.dxbc"))
	must(t, err)
	// DXVK tells shaders apart by their checksums, so a number behind the last chunk makes a new one.
	const sizeOffset = 24
	code = append(code, 0, 0, 0, 0)
	binary.LittleEndian.PutUint32(code[sizeOffset:], uint32(len(code)))
	hr, made := d3d.S_OK, uint32(0)
	for ; hr == d3d.S_OK && made < 15_000; made++ {
		binary.LittleEndian.PutUint32(code[len(code)-4:], made)
		testenv.SignShader(code)
		hr = a.CreatePixelShader(code, uint64(len(code)), 0, new(d3d.ID))
	}
	if hr != d3d.E_OUTOFMEMORY || made < 10 {
		t.Fatalf("shader %d gave %v", made, hr)
	}
	a.expectLimit("memory")
}
