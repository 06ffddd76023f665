package vm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/digitalocean/go-qemu/qmp"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The sockets in a VM's folder.
const (
	qmpSocket   = "qemu.qmp"
	agentSocket = "agent"
	gpuSocket   = "gpu"
)

// VM is a running QEMU and its back end. Both end with the test that started them.
type VM struct {
	*Guest
	// QEMU's output includes the guest's serial console.
	QEMU *HostProcess
	// Nereid is the back end. It is nil if Config.Launch is set.
	Nereid *HostProcess
	// NereidQMP is the path of nereid's own QMP socket.
	NereidQMP string
	// Dir is a temporary folder that QEMU and nereid can use too.
	Dir string

	config  Config
	args    []string
	monitor *qmp.SocketMonitor
}

// Start starts a VM and waits for its guest to boot.
func Start(tb testing.TB, c Config) *VM {
	tb.Helper()
	v := PowerOn(tb, c)
	v.WaitBoot(tb)
	return v
}

// PowerOn starts a VM and returns as soon as QEMU answers. WaitBoot waits for the guest.
func PowerOn(tb testing.TB, c Config) *VM {
	tb.Helper()
	if testing.Short() {
		tb.Skip("boots a guest")
	}
	v := &VM{Dir: testenv.TempDir(tb), config: c}
	v.args = c.machineArgs(tb, v.Dir)
	v.Guest = Connect(tb, v.launch(tb))
	return v
}

// launch starts the processes, and returns the connection to the guest's agent.
func (v *VM) launch(tb testing.TB, more ...string) (conn net.Conn) {
	tb.Helper()
	c, args := v.config, slices.Concat(v.args, more)
	agent, err := net.Listen("unix", filepath.Join(v.Dir, agentSocket))
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = agent.Close() }()

	if c.Launch != nil {
		v.QEMU = StartOnHost(tb, "QEMU", c.Launch(args))
	} else {
		socket := filepath.Join(v.Dir, gpuSocket)
		v.startBackend(tb, c, socket)
		v.QEMU = StartOnHost(tb, "QEMU", testenv.Command(tb, args[0], append(args[1:], c.gpuArgs(socket)...)...))
	}

	v.await(tb, "connecting to QEMU", func() (err error) {
		if conn, err = agent.Accept(); err != nil {
			return err
		}
		if v.monitor, err = qmp.NewSocketMonitor("unix", filepath.Join(v.Dir, qmpSocket), Patience); err != nil {
			return err
		}
		return v.monitor.Connect()
	})
	monitor := v.monitor
	tb.Cleanup(func() { _ = monitor.Disconnect() })
	return conn
}

func (v *VM) startBackend(tb testing.TB, c Config, socket string) {
	tb.Helper()
	if c.Backend != nil {
		v.Nereid = StartOnHost(tb, "the back end", c.Backend(socket))
	} else {
		v.NereidQMP = filepath.Join(v.Dir, "nereid.qmp")
		args := append([]string{"--socket-path=" + socket, "--qmp=" + v.NereidQMP}, c.NereidArgs...)
		v.Nereid = StartOnHost(tb, "nereid", testenv.Command(tb, Nereid(tb), args...))
	}
	Eventually(tb, func() error {
		select {
		case <-v.Nereid.done:
			tb.Fatalf("%s ended before it listened", v.Nereid.name)
		default:
		}
		_, err := os.Stat(socket)
		return err
	})
}

// Nereid builds nereid and, beside it, its renderers and nereid-lab, and returns its path.
func Nereid(tb testing.TB) string {
	tb.Helper()
	for _, name := range testenv.Renderers {
		testenv.Program(tb, name)
	}
	testenv.Program(tb, "nereid-lab")
	return testenv.Program(tb, "nereid")
}

// await runs a call that waits for QEMU but has no deadline of its own. If it gives up, the test's
// cleanups end the call by closing its socket.
func (v *VM) await(tb testing.TB, what string, call func() error) {
	tb.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	var err error
	select {
	case err = <-result:
	case <-time.After(Patience):
		err = os.ErrDeadlineExceeded
	case <-v.QEMU.done:
		select {
		case err = <-result: // the answer to "quit"
		case <-time.After(time.Second):
			err = errors.New("QEMU ended")
		}
	}
	if err != nil {
		tb.Fatalf("%s: %v", what, err)
	}
}

// TryQMP runs a command on QEMU's monitor and returns its result, or QEMU's refusal. The arguments
// are a JSON object, or empty.
func (v *VM) TryQMP(tb testing.TB, command, arguments string) (result json.RawMessage, refusal error) {
	tb.Helper()
	if arguments == "" {
		arguments = "{}"
	}
	var reply struct {
		Return json.RawMessage `json:"return"`
	}
	v.await(tb, "QMP command "+command, func() error {
		var raw []byte
		if raw, refusal = v.monitor.Run(fmt.Appendf(nil, `{"execute":%q,"arguments":%s}`, command, arguments)); raw == nil {
			return nil
		}
		return json.Unmarshal(raw, &reply)
	})
	return reply.Return, refusal
}

// QMP is TryQMP for a command that must succeed.
func (v *VM) QMP(tb testing.TB, command, arguments string) json.RawMessage {
	tb.Helper()
	result, err := v.TryQMP(tb, command, arguments)
	if err != nil {
		tb.Fatalf("QMP command %s: %v", command, err)
	}
	return result
}

// Reboot resets the machine and waits for the guest to boot again.
func (v *VM) Reboot(tb testing.TB) {
	tb.Helper()
	v.QMP(tb, "system_reset", "")
	v.WaitBoot(tb)
}

// Screendump returns QEMU's picture of the first screen. A frame reaches QEMU some time after the
// guest has presented it, so check pictures inside Eventually.
func (v *VM) Screendump(tb testing.TB) *image.RGBA {
	tb.Helper()
	return v.screendump(tb, "")
}

// ScreendumpOutput is Screendump for any of the GPU's outputs.
func (v *VM) ScreendumpOutput(tb testing.TB, output int) *image.RGBA {
	tb.Helper()
	return v.screendump(tb, fmt.Sprintf(`,"device":"gpu","head":%d`, output))
}

func (v *VM) screendump(tb testing.TB, which string) *image.RGBA {
	tb.Helper()
	path := filepath.Join(v.Dir, "screen.png")
	v.QMP(tb, "screendump", fmt.Sprintf(`{"filename":%q,"format":"png"%s}`, path, which))
	return ReadPNG(tb, path)
}

// ReadPNG returns the picture in a PNG file.
func ReadPNG(tb testing.TB, path string) *image.RGBA {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		tb.Fatalf("%s: %v", path, err)
	}
	rgba := image.NewRGBA(picture.Bounds())
	draw.Draw(rgba, rgba.Rect, picture, rgba.Rect.Min, draw.Src)
	return rgba
}
