package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// An arena is a running device, and what the C program needs to run beside it.
type arena struct {
	*Options
	machine *frontend.Machine
	dir     string // holds the shaders
	gpu     string // the name that Direct3D gives the device's GPU
	// direct3D12 chooses the program in baseline12/.
	direct3D12 bool
}

// inArena makes a row of a function that needs an arena.
func inArena(run func(context.Context, *arena) ([]Result, error)) func(context.Context, *Options) ([]Result, error) {
	return func(ctx context.Context, o *Options) (results []Result, err error) {
		if _, err := exec.LookPath(o.Baseline); err != nil {
			return nil, skip(fmt.Sprintf("no C baseline at %s; \"make bench\" builds it, and --baseline names it", o.Baseline))
		}
		a := &arena{Options: o}
		if a.dir, err = os.MkdirTemp("", "nereid-bench"); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(a.dir)) }()
		if err := os.CopyFS(a.dir, shaders); err != nil {
			return nil, err
		}
		if a.machine, err = o.launch(ctx, frontend.Options{}, "--d3d11=require"); err != nil {
			return nil, err
		}
		if err = scene.WithDevice(a.machine.Driver, client.Options{}, a.nameGPU); err == nil {
			results, err = run(ctx, a)
		}
		if err != nil {
			err = fmt.Errorf("%w\nthe device's log:\n%s", err, a.machine.Log())
		}
		for i := range results {
			results[i].GPU = a.gpu
		}
		return results, errors.Join(err, a.machine.Close())
	}
}

func (a *arena) nameGPU(d *client.Device) error {
	var adapter d3d.ID
	var desc d3d.DXGI_ADAPTER_DESC
	device, hr := d.Client.QueryInterface(d.ID, d3d.IDXGIDevice.IID())
	if !hr.Failed() {
		hr = proxy.AsIDXGIDevice(d.Conn, device.ID).GetAdapter(&adapter)
	}
	if !hr.Failed() {
		hr = proxy.AsIDXGIAdapter(d.Conn, adapter).GetDesc(&desc)
	}
	for _, char := range desc.Description {
		if char == 0 {
			break
		}
		a.gpu += string(rune(char))
	}
	return d.Client.Check(hr)
}

// software reports whether the GPU is lavapipe, for which some targets do not hold.
func (a *arena) software() bool { return strings.HasPrefix(a.gpu, "llvmpipe") }

// A native is the C program, doing one work.
type native struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *bufio.Reader
}

// startNative returns once the program's first frame is finished. Like the
// renderers, it runs with no shader cache and no log.
func (a *arena) startNative(ctx context.Context, w work) (*native, error) {
	if a.direct3D12 {
		return a.startProgram(ctx, a.Baseline+"12", w, a.VKD3D, "VKD3D_DEBUG=none", "VKD3D_SHADER_DEBUG=none")
	}
	return a.startProgram(ctx, a.Baseline, w, a.DXVK, "DXVK_WSI_DRIVER=SDL3", "DXVK_NO_VR=1", "DXVK_LOG_LEVEL=none", "DXVK_LOG_PATH=none",
		"DXVK_SHADER_CACHE=0", "MESA_SHADER_CACHE_DISABLE=true", "__GL_SHADER_DISK_CACHE=0", "DXVK_FILTER_DEVICE_NAME="+a.gpu)
}

func (a *arena) startProgram(ctx context.Context, program string, w work, libraries string, env ...string) (*native, error) {
	cmd := exec.CommandContext(ctx, program, string(w), a.dir+"/shaders", libraries)
	if a.direct3D12 {
		env = append(env, "LD_LIBRARY_PATH="+strings.TrimSuffix(libraries+":"+os.Getenv("LD_LIBRARY_PATH"), ":"))
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	orders, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	n := &native{cmd, orders, bufio.NewReader(answers)}
	if _, err := n.answer(patience); err != nil {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

// patience is how long the C program may take past the time that it was given.
const patience = time.Minute

// answer ends a program that has hung.
func (n *native) answer(within time.Duration) (Samples, error) {
	hang := time.AfterFunc(within, func() { _ = n.cmd.Process.Kill() })
	line, err := n.answers.ReadString('\n')
	if !hang.Stop() {
		return nil, fmt.Errorf("%q gave no answer in %v", n.cmd.Args, within)
	}
	if err != nil {
		return nil, fmt.Errorf("the C program ended: %w", err)
	}
	var times Samples
	for field := range strings.FieldsSeq(line) {
		t, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil, fmt.Errorf("reading the C program's times: %w", err)
		}
		times = append(times, t)
	}
	return times, nil
}

// play is like a player's.
func (n *native) play(_ context.Context, duration time.Duration, turns uint32) (Samples, error) {
	if _, err := fmt.Fprintln(n.orders, duration.Nanoseconds(), turns); err != nil {
		return nil, err
	}
	return n.answer(duration + patience)
}

func (n *native) close() error { return errors.Join(n.orders.Close(), n.cmd.Wait()) }
