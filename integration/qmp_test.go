package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	goqemu "github.com/digitalocean/go-qemu/qmp"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

// deviceMonitor drives a device with nothing but go-qemu: one client for events, and one for
// each command, since go-qemu reads into the last reply with no lock.
type deviceMonitor struct {
	socket   string
	greeting *goqemu.Version
	events   chan goqemu.Event
	used     map[string]bool
}

func (m *deviceMonitor) connect(t *testing.T) *goqemu.SocketMonitor {
	t.Helper()
	client, err := goqemu.NewSocketMonitor("unix", m.socket, vm.Patience)
	if err == nil {
		err = client.Connect()
	}
	if err != nil {
		t.Fatal(err)
	}
	m.greeting = client.Version
	return client
}

func newDeviceMonitor(t *testing.T, socket string) *deviceMonitor {
	t.Helper()
	m := &deviceMonitor{socket: socket, events: make(chan goqemu.Event, 4096), used: map[string]bool{"qmp_capabilities": true}}
	listener := m.connect(t)
	t.Cleanup(func() { _ = listener.Disconnect() })
	events, err := listener.Events(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for e := range events {
			m.events <- e
		}
	}()
	return m
}

func monitorCall[R any](t *testing.T, m *deviceMonitor, command, arguments string) R {
	t.Helper()
	client := m.connect(t)
	defer func() { _ = client.Disconnect() }()
	run := func(command, arguments string) ([]byte, error) {
		m.used[command] = true
		return client.Run(fmt.Appendf(nil, `{"execute":%q,"arguments":%s,"id":"test"}`, command, arguments))
	}
	var reply struct{ Return R }
	line, err := run("set-events", `{"enable":false}`)
	if err == nil {
		line, err = run(command, arguments)
	}
	if err == nil {
		err = json.Unmarshal(line, &reply)
	}
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return reply.Return
}

// await passes over events until one has the name and, unless it is 0, the context id.
func (m *deviceMonitor) await(t *testing.T, name string, id uint32) qapi.EventData {
	t.Helper()
	for deadline := time.After(vm.Patience); ; {
		select {
		case <-deadline:
			t.Fatalf("no %s came", name)
		case e := <-m.events:
			var data qapi.EventData
			encoded, err := json.Marshal(e.Data)
			if err != nil || json.Unmarshal(encoded, &data) != nil || time.Since(time.Unix(e.Timestamp.Seconds, 0)).Abs() > time.Hour {
				t.Fatalf("a bad event: %+v", e)
			}
			if e.Event == name && (id == 0 || id == data.ID) {
				return data
			}
		}
	}
}

// spin starts the demo, and returns its context once it has shown a frame.
func (m *deviceMonitor) spin(t *testing.T, v *vm.VM) (*vm.Process, qapi.Context) {
	t.Helper()
	demo := v.Spawn(t, "scenes", "spin")
	demo.Expect(t, "shown")
	contexts := monitorCall[[]qapi.Context](t, m, "query-contexts", "{}")
	i := slices.IndexFunc(contexts, func(c qapi.Context) bool { return c.State == "running" })
	if i < 0 || contexts[i].PID <= 0 {
		t.Fatalf("no context runs: %+v", contexts)
	}
	return demo, contexts[i]
}

// TestQMP uses every command and event on a guest that "nereid run" started and that renders.
func TestQMP(t *testing.T) {
	o := newOperator(t)
	v := o.run(t, vm.PatchedVGA)
	v.QEMU.Expect(t, "route patched (vhost-user-vga")
	m := newDeviceMonitor(t, filepath.Join(o.dir, "nereid", o.name+".qmp"))
	commands := monitorCall[[]qapi.Command](t, m, "query-commands", "{}")

	t.Run("screendump and trace", func(t *testing.T) {
		trace, shot := o.dir+"/trace", o.dir+"/shot.png"
		monitorCall[qapi.None](t, m, "trace-start", fmt.Sprintf(`{"filename":%q}`, trace))
		demo := v.Spawn(t, "scenes", "show")
		demo.Send(t, "9.25\n")
		demo.Expect(t, "shown")
		created := m.await(t, qapi.EventContextCreated, 0)
		world := planet.NewWorld(scene.DemoWidth, scene.DemoHeight)
		vm.Eventually(t, func() error { return world.Check(v.Screendump(t), 9.25, 7) })
		monitorCall[qapi.None](t, m, "screendump", fmt.Sprintf(`{"filename":%q}`, shot))
		if !bytes.Equal(vm.ReadPNG(t, shot).Pix, v.Screendump(t).Pix) {
			t.Error("the device's screendump differs from QEMU's")
		}
		demo.CloseInput(t)
		demo.Succeed(t)
		m.await(t, qapi.EventContextDestroyed, created.ID)
		if stopped := monitorCall[qapi.Trace](t, m, "trace-stop", "{}"); stopped.Context == 0 {
			t.Fatal("no context was recorded")
		}

		o.start(t, "replay", trace, "--frames", o.dir+"/frames").Succeed(t)
		frames, _ := filepath.Glob(o.dir + "/frames/*.png")
		if len(frames) == 0 || !bytes.Equal(vm.ReadPNG(t, frames[len(frames)-1]).Pix, vm.ReadPNG(t, shot).Pix) {
			t.Errorf("the replay's last frame of %q differs from the guest's", frames)
		}
	})

	t.Run("queries and kill", func(t *testing.T) {
		demo, c := m.spin(t, v)
		checkQueries(t, m, o, c)
		expectMatch(t, o.ctl(t, "contexts"), fmt.Sprintf(`\n%d +scenes +neptune +running +%d `, c.ID, c.PID))
		expectMatch(t, o.ctl(t, "resources"), `exported-blob .* 1280x720 `)
		vm.Eventually(t, func() error {
			view := o.start(t, "top", "--vm", o.name, "-n1", "-d1s").Succeed(t)
			if !busyRow.MatchString(view) {
				return fmt.Errorf("top shows no work:\n%s", view)
			}
			return nil
		})
		monitorCall[qapi.None](t, m, "context-kill", fmt.Sprintf(`{"id":%d}`, c.ID))
		if e := m.await(t, qapi.EventContextCrashed, c.ID); e.Name != "scenes" || e.Cause == "" || demo.Wait(t) == 0 {
			t.Errorf("the event is %+v, and the program printed %s", e, demo.Output())
		}
	})

	t.Run("hang", func(t *testing.T) {
		demo, c := m.spin(t, v)
		if err := syscall.Kill(c.PID, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		monitorCall[qapi.Limits](t, m, "set-limits", `{"hang-timeout":1}`)
		m.await(t, qapi.EventContextHung, c.ID)
		demo.Wait(t)
		expectMatch(t, o.ctl(t, "set-limits", "--hang-timeout=1m"), `hang-timeout +1m0s`)
	})

	t.Run("limit", func(t *testing.T) {
		monitorCall[qapi.Limits](t, m, "set-limits", `{"context-memory":"1M"}`)
		if v.Spawn(t, "scenes", "demo").Wait(t) == 0 {
			t.Error("the demo ran in 1 MiB")
		}
		if e := m.await(t, qapi.EventLimitReached, 0); e.Limit != "context-memory" || e.Value != 1<<20 {
			t.Errorf("the event is %+v", e)
		}
	})

	vm.Eventually(t, func() error {
		if ended := monitorCall[[]qapi.Context](t, m, "query-ended-contexts", "{}"); len(ended) == 0 || ended[0].State != "killed" {
			return fmt.Errorf("the ended contexts are %+v", ended)
		}
		return nil
	})
	monitorCall[qapi.None](t, m, "set-lossy-save", `{"enable":true}`)
	if !monitorCall[qapi.Device](t, m, "query-device", "{}").LossySave {
		t.Error("lossy-save is still off")
	}
	monitorCall[qapi.None](t, m, "set-3d", `{"enable":false}`)
	monitorCall[qapi.None](t, m, "set-log-level", `{"level":"debug"}`)
	v.QMP(t, "system_reset", "")
	m.await(t, qapi.EventReset, 0)
	if s := monitorCall[qapi.Stats](t, m, "query-stats", "{}"); s.ContextsHung != 1 || s.LimitsReached == 0 || s.Resets == 0 || s.Frames == 0 {
		t.Errorf("the counters are %+v", s)
	}
	monitorCall[qapi.None](t, m, "quit", "{}")
	v.QEMU.Expect(t, "the guest runs on")
	_, _ = v.TryQMP(t, "quit", "") // QEMU may end before it answers.
	v.QEMU.Succeed(t)
	o.expectNoSockets(t)
	if len(m.used) != len(commands) {
		t.Errorf("of %v, only %v were used", commands, slices.Sorted(maps.Keys(m.used)))
	}
}

// busyRow is a row of top with calls in it.
var busyRow = regexp.MustCompile(`running +\d+ +[\d.]+ +[1-9]\d* .* scenes`)

func checkQueries(t *testing.T, m *deviceMonitor, o operator, c qapi.Context) {
	t.Helper()
	if c.Name != "scenes" || c.Capset != 7 || c.Memory < 1280*720*4 || c.Frames == 0 {
		t.Errorf("the context is %+v", c)
	}
	if v := monitorCall[qapi.Version](t, m, "query-version", "{}"); v.Package != m.greeting.Package {
		t.Errorf("the version is %+v, but the greeting had %+v", v, m.greeting)
	}
	d := monitorCall[qapi.Device](t, m, "query-device", "{}")
	if d.VM != o.name || d.HostMemory != 8<<30 || d.Mapped == 0 || len(d.Plugins) != 1 || len(d.Outputs) != 1 || d.Outputs[0].Width != scene.DemoWidth {
		t.Errorf("the device is %+v", d)
	}
	capsets := monitorCall[[]qapi.Capset](t, m, "query-capsets", "{}")
	if !slices.ContainsFunc(capsets, func(s qapi.Capset) bool { return s.ID == 7 && s.WireVersion == 2 && s.Reads > 0 }) {
		t.Errorf("the capsets are %+v", capsets)
	}
	vm.Eventually(t, func() error {
		fences := monitorCall[[]qapi.Fence](t, m, "query-fences", "{}")
		if !slices.ContainsFunc(fences, func(f qapi.Fence) bool { return f.Context == c.ID && f.Timeline > 0 }) {
			return fmt.Errorf("the demo waits for no frame in %+v", fences)
		}
		return nil
	})
	resources := monitorCall[[]qapi.Resource](t, m, "query-resources", "{}")
	if !slices.ContainsFunc(resources, func(r qapi.Resource) bool { return r.Mapped && slices.Contains(r.Contexts, c.ID) }) {
		t.Errorf("the resources are %+v", resources)
	}
}
