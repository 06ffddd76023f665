package qmp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	goqemu "github.com/digitalocean/go-qemu/qmp"
	"go.uber.org/goleak"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/safefile"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeDevice has long lists, which a real one would take long to fill.
type fakeDevice struct {
	count int

	mu     sync.Mutex
	limits device.Limits
}

func (d *fakeDevice) Info() device.Info            { return device.Info{} }
func (d *fakeDevice) Stats() device.Stats          { return device.Stats{} }
func (d *fakeDevice) Capsets() []device.CapsetInfo { return nil }
func (d *fakeDevice) KillContext(uint32) error     { return device.ErrNoContext }
func (d *fakeDevice) Screendump(int) (*image.RGBA, error) {
	return nil, errors.New("the output is off")
}
func (d *fakeDevice) StopTrace() (uint32, error)                        { return 3, nil }
func (d *fakeDevice) StartTrace(f *os.File, _ device.TraceFilter) error { return f.Close() }

func (d *fakeDevice) Limits() device.Limits {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.limits
}

func (d *fakeDevice) SetLimits(l device.Limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limits = l
}

func (d *fakeDevice) Contexts() (list []device.ContextInfo) {
	for i := range d.count {
		list = append(list, device.ContextInfo{ID: uint32(2*i + 1), Name: strings.Repeat("<é\x1b", 32)})
	}
	return list
}

func (d *fakeDevice) EndedContexts() []device.ContextInfo { return d.Contexts() }

func (d *fakeDevice) Set3D(bool) {}

func (d *fakeDevice) SetLossySave(bool) {}

func (d *fakeDevice) ResourcesAfter(after uint32, n int) (list []device.ResourceInfo) {
	for i := (int(after) + 1) / 2; i < d.count && len(list) < n; i++ {
		list = append(list, device.ResourceInfo{ID: uint32(2*i + 1)})
	}
	return list
}

func (d *fakeDevice) Fences() (list []device.FenceInfo) {
	for i := range d.count {
		list = append(list, device.FenceInfo{ID: uint64(2*i + 1)})
	}
	return list
}

type plainFiles struct{}

func (plainFiles) Create(_ context.Context, path string) (*os.File, error) {
	return safefile.Create(path)
}

func (plainFiles) WritePNG(_ context.Context, path string, write func(io.Writer) error) error {
	return safefile.WritePNG(path, write)
}

// noFiles is for the fuzzer, which makes up paths.
type noFiles struct{}

func (noFiles) Create(context.Context, string) (*os.File, error) { return os.Open(os.DevNull) }

func (noFiles) WritePNG(_ context.Context, _ string, write func(io.Writer) error) error {
	return write(io.Discard)
}

type fixture struct {
	*Server
	fake *fakeDevice
	path string
	quit atomic.Bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{fake: &fakeDevice{count: 2000, limits: device.DefaultLimits()}, path: filepath.Join(testenv.TempDir(t), "qmp")}
	f.Server = NewServer(Config{
		VM: "büro 🖥", Files: plainFiles{}, Level: new(slog.LevelVar),
		Quit: func() { f.quit.Store(true) },
	})
	l, err := net.Listen("unix", f.path)
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() { f.serve(t.Context(), l, f.fake) })
	t.Cleanup(wg.Wait)
	return f
}

// raw is a client that sends exactly the bytes that it is given.
type raw struct {
	t *testing.T
	net.Conn
	lines *bufio.Reader
}

func (f *fixture) dial(t *testing.T) *raw {
	t.Helper()
	conn, err := net.Dial("unix", f.path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return &raw{t, conn, bufio.NewReader(conn)}
}

func (f *fixture) negotiated(t *testing.T) *raw {
	t.Helper()
	c := f.dial(t)
	c.expect(`{"QMP":{"version":{"qemu":{"major":`)
	c.ask(`{"execute":"qmp_capabilities"}`, `{"return":{}}`)
	return c
}

func (c *raw) send(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

func (c *raw) expect(want string) string {
	c.t.Helper()
	line, err := c.lines.ReadString('\n')
	if err != nil || !strings.Contains(line, want) || !strings.HasSuffix(line, "\r\n") {
		c.t.Fatalf("got %.300q, %v; want %s", line, err, want)
	}
	return line
}

func (c *raw) ask(text, want string) {
	c.t.Helper()
	c.send(text)
	c.expect(want)
}

func TestNegotiation(t *testing.T) {
	f := newFixture(t)
	c := f.dial(t)
	c.expect(`"capabilities":[]`)
	f.Emit(device.Event{Kind: device.EventReset})
	c.ask(`{"execute":"quit"}`, `"class":"CommandNotFound","desc":"Expecting capabilities`)
	c.ask(`{"execute":"qmp_capabilities","arguments":{"enable":["oob"]}}`, `'oob' is not available`)
	c.ask(`{"execute":"qmp_capabilities","arguments":{"enable":[]},"id":{"a":[1, null]}}`, `{"return":{},"id":{"a":[1,null]}}`)
	c.ask(`{"execute":"qmp_capabilities"}`, `already complete`)
}

func TestFraming(t *testing.T) {
	c := newFixture(t).negotiated(t)
	c.send("{\"execute\":\"query-stats\",\"id\":1}{\r\n\t'execute': 'query-stats',\n'id':'}\"\\'\\\\'}\r\n{\"exec")
	c.expect(`"id":1}`)
	c.expect(`"id":"}\"'\\"}`)
	c.ask(`ute":"query-stats","id":3}`, `"id":3}`)
	c.send(`{"execute":`)
	if err := c.Conn.(*net.UnixConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c.expect("cut off")
}

func TestBadMessageGetsOneErrorAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	padding := strings.Repeat("x", maxMessage)
	for _, c := range []struct{ name, message, want string }{
		{"words", "quit now\n", "must be a JSON object"},
		{"array", `[{"execute":"quit"}]`, "must be a JSON object"},
		{"syntax", `{"execute":"quit",}`, "JSON parse error"},
		{"wrong bracket", `{"execute":"quit"]`, "JSON parse error"},
		{"open string", "{\"execute\":\"quit}\r\n", "JSON parse error"},
		{"parser reset", "{\"execute\":\"quit\"\xff", "JSON parse error"},
		{"bad UTF-8", "{\"execute\":\"quit\",\"id\":\"\xc3\"}", "invalid UTF-8"},
		{"deep", `{"execute":"quit","id":` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + "}", "JSON parse error"},
		{"over 1 MiB", `{"execute":"quit","id":"` + padding + `"}`, "over 1 MiB"},
		{"command inside an overlong one", `{"id":["` + padding + "\",\n{\"execute\":\"quit\"}\n]}", "over 1 MiB"},
		{"no command", `{"id":7}`, `lacks member 'execute'"},"id":7`},
		{"command type", `{"execute":null}`, "must be a string"},
		{"arguments type", `{"execute":"quit","arguments":[]}`, "must be an object"},
		{"stray member", `{"execute":"quit","control":{}}`, "member 'control' is unexpected"},
		{"unknown command", `{"execute":"reboot"}`, `"class":"CommandNotFound"`},
		{"stray argument", `{"execute":"quit","arguments":{"now":true}}`, "Parameter 'now' is unexpected"},
		{"missing argument", `{"execute":"context-kill"}`, "Parameter 'id' is missing"},
		{"argument type", `{"execute":"context-kill","arguments":{"id":-1}}`, "Invalid parameter type for 'id'"},
		{"no such context", `{"execute":"context-kill","arguments":{"id":2}}`, `"class":"DeviceNotFound"`},
		{"one bad limit", `{"execute":"set-limits","arguments":{"contexts":5,"rings":0}}`, "the limit rings"},
		{"bad size", `{"execute":"set-limits","arguments":{"contexts":5,"memory":"lots"}}`, "not a size"},
		{"time that overflows", `{"execute":"set-limits","arguments":{"hang-timeout":9000000000}}`, "from 1ms to 1000h"},
		{"time too short to watch", `{"execute":"set-limits","arguments":{"hang-timeout":"3ns"}}`, "from 1ms to 1000h"},
		{"format", `{"execute":"screendump","arguments":{"filename":"x","format":"ppm"}}`, "'png'"},
		{"no switch", `{"execute":"set-3d"}`, "'enable' is missing"},
		{"log level", `{"execute":"set-log-level","arguments":{"level":"loud"}}`, "the levels are debug"},
		{"no trace", `{"execute":"trace-stop"}`, "no trace"},
	} {
		t.Run(c.name, func(t *testing.T) {
			client := f.negotiated(t)
			client.ask(c.message, c.want)
			client.ask(`{"execute":"query-stats","id":"next"}`, `"resets":0},"id":"next"}`)
			if f.quit.Load() || f.fake.Limits() != device.DefaultLimits() {
				t.Error("the message had an effect")
			}
		})
	}
}

func TestSetLimits(t *testing.T) {
	f := newFixture(t)
	f.negotiated(t).ask(`{"execute":"set-limits","arguments":{"context-memory":"1GiB","memory":4194304,"hang-timeout":1.5}}`, `"context-memory":1073741824`)
	want := device.DefaultLimits()
	want.ContextMemory, want.Memory, want.HangTimeout = 1<<30, 4<<20, 1500*time.Millisecond
	if got := f.fake.Limits(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOutputIsASCII(t *testing.T) {
	f := newFixture(t)
	c := f.negotiated(t)
	const name = `"vm":"b\u00fcro \ud83d\udda5"`
	c.ask(`{"execute":"query-device"}`, name)
	c.ask(`{"execute":"größe","id":"é"}`, `gr\u00f6\u00dfe has not been found"},"id":"\u00e9"}`)
	f.Emit(device.Event{Kind: device.EventContextCrashed})
	c.expect(name)
}

func TestSetLogLevel(t *testing.T) {
	f := newFixture(t)
	c := f.negotiated(t)
	c.ask(`{"execute":"set-log-level","arguments":{"level":"debug"}}`, `"return"`)
	c.ask(`{"execute":"query-device"}`, `"log-level":"debug"`)
	if got := f.cfg.Level.Level(); got != slog.LevelDebug {
		t.Errorf("the level is %v", got)
	}
}

func TestRefusedCommandsLeaveFilesAlone(t *testing.T) {
	c, path := newFixture(t).negotiated(t), filepath.Join(t.TempDir(), "file")
	command := func(name string) string { return fmt.Sprintf(`{"execute":%q,"arguments":{"filename":%q}}`, name, path) }
	c.ask(command("trace-start"), `"return"`)
	if err := os.WriteFile(path, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.ask(command("trace-start"), "already being recorded")
	c.ask(command("screendump"), "the output is off")
	c.ask(`{"execute":"trace-stop"}`, `"context":3`)
	if data, _ := os.ReadFile(path); string(data) != "kept" {
		t.Errorf("the file holds %q", data)
	}
}

func TestPagesFitGoQEMU(t *testing.T) {
	f := newFixture(t)
	type item struct{ ID int }
	// A connection for each page, since go-qemu reads into the last reply with no lock.
	ask := func(command string, args map[string]int) ([]item, error) {
		monitor, err := goqemu.NewSocketMonitor("unix", f.path, time.Minute)
		if err != nil {
			return nil, err
		}
		if err := monitor.Connect(); err != nil {
			return nil, err
		}
		defer func() { _ = monitor.Disconnect() }()
		var reply struct{ Return []item }
		line, err := json.Marshal(goqemu.Command{Execute: command, Args: args})
		if err == nil {
			line, err = monitor.Run(line)
		}
		if err == nil {
			err = json.Unmarshal(line, &reply)
		}
		return reply.Return, err
	}
	for command, cursor := range map[string]string{"query-contexts": "after", "query-resources": "after", "query-fences": "offset"} {
		var all []item
		pages := 0
		for args := map[string]int{}; ; pages++ {
			page, err := ask(command, args)
			if err != nil {
				t.Fatal(err)
			}
			if len(page) == 0 {
				break
			}
			all = append(all, page...)
			args[cursor] = map[string]int{"after": all[len(all)-1].ID, "offset": len(all)}[cursor]
		}
		if len(all) != f.fake.count || pages < 2 || len(slices.Compact(slices.Clone(all))) != len(all) || all[len(all)-1].ID != 2*f.fake.count-1 {
			t.Errorf("%s gave %d items in %d pages", command, len(all), pages)
		}
		if page, err := ask(command, map[string]int{"limit": 3}); len(page) != 3 {
			t.Errorf("%s with a limit of 3 gave %v, %v", command, page, err)
		}
	}
}

func TestClientThatDoesNotReadDelaysNobody(t *testing.T) {
	f := newFixture(t)
	deaf, muted := f.negotiated(t), f.negotiated(t)
	muted.ask(`{"execute":"set-events","arguments":{"enable":false}}`, `"return"`)
	const total = 20 * eventBuffer
	for range total {
		f.Emit(device.Event{Kind: device.EventContextCreated, Context: 1})
	}
	muted.ask(`{"execute":"query-stats"}`, `"return"`)

	// Every event is either delivered or counted.
	var seen, dropped uint64
	for seen+dropped < total {
		var e event
		if err := json.Unmarshal([]byte(deaf.expect(`"timestamp":{"seconds":`)), &e); err != nil {
			t.Fatal(err)
		}
		if dropped += e.Data.Count; e.Event == qapi.EventContextCreated {
			seen++
		}
	}
	if seen+dropped != total || dropped == 0 {
		t.Errorf("%d seen and %d dropped of %d", seen, dropped, total)
	}
}

func TestEmptyConfigRefusesWhatItLacks(t *testing.T) {
	s := NewServer(Config{})
	s.dev = &fakeDevice{}
	conn := &scriptedConn{in: strings.NewReader(`{"execute":"qmp_capabilities"}{"execute":"quit"}{"execute":"trace-start","arguments":{"filename":"a"}}`)}
	newSession(s, conn).run(t.Context())
	if got := conn.out.String(); strings.Count(got, classGeneric) != 2 {
		t.Errorf("sent %s", got)
	}
}

func TestTooManyClients(t *testing.T) {
	f := newFixture(t)
	first := f.negotiated(t)
	for range maxClients - 1 {
		f.negotiated(t)
	}
	f.dial(t).expect("already has 64 QMP clients")
	first.ask(`{"execute":"query-stats"}`, `"return"`)
}

func FuzzSession(f *testing.F) {
	for name := range commands() {
		f.Add([]byte(`{"execute":"` + name + `","arguments":{},"id":[1]}`))
	}
	f.Add([]byte(`{'execute':'set-limits','arguments':{'memory':'1.5G','hang-timeout':'2m'}} x [{"\`))
	f.Add([]byte("{\"execute\":\"query-fences\",\"arguments\":{\"offset\":4294967295,\"limit\":1}}\xff\x00{"))
	f.Add([]byte(`{"execute":"trace-start","arguments":{"filename":"a","name":"b"}}{"execute":"trace-stop"}`))
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := NewServer(Config{Files: noFiles{}, Level: new(slog.LevelVar), Quit: func() {}})
		s.dev = &fakeDevice{count: 3, limits: device.DefaultLimits()}
		conn := &scriptedConn{in: strings.NewReader(`{"execute":"qmp_capabilities"}` + string(stream) + "\xff" + `{"execute":"query-stats","id":"last"}`)}
		newSession(s, conn).run(t.Context())
		for line := range strings.Lines(conn.out.String()) {
			if !json.Valid([]byte(line)) || strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII }) {
				t.Errorf("sent %q", line)
			}
		}
		if !strings.HasSuffix(conn.out.String(), `"resets":0},"id":"last"}`+"\r\n") {
			t.Errorf("the session did not recover: %s", &conn.out)
		}
	})
}

type scriptedConn struct {
	net.Conn
	in  io.Reader
	out strings.Builder
}

func (c *scriptedConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *scriptedConn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (c *scriptedConn) Close() error                { return nil }
