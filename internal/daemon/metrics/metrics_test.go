package metrics

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
)

type fixed struct{}

func (fixed) Info() device.Info { return device.Info{Memory: 4096, Renderers: 3} }

func (fixed) Stats() device.Stats {
	return device.Stats{Commands: 7, FenceLatency: device.Latency{Count: 2, P99: 250 * time.Millisecond}}
}

func (fixed) Contexts() []device.ContextInfo {
	return []device.ContextInfo{
		{ID: 1, Name: "a\"} 1\nforged \xff", Capset: capset.Neptune, State: device.ContextRunning, Calls: 9, GPUTime: 1500 * time.Millisecond},
		{ID: 2, Name: "b", Capset: capset.Neptune, State: device.ContextCrashed},
		{ID: 3, Name: "unused", State: device.ContextIdle},
	}
}

func serve(t *testing.T) (address string) {
	t.Helper()
	l, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() { Serve(t.Context(), l, fixed{}, func() uint64 { return 5 }, slog.New(slog.DiscardHandler)) })
	t.Cleanup(wg.Wait)
	return l.Addr().String()
}

func scrape(t *testing.T, address string) []byte {
	t.Helper()
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestIdleConnectionsNeitherDelayAScrapeNorPileUp(t *testing.T) {
	address := serve(t)
	idle := make([]net.Conn, 2*maxClients)
	for i := range idle {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		idle[i] = conn
	}
	scrape(t, address)
	if _, err := idle[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection gave %v", err)
	}
	// The scrape did not wait for the newest one's time to run out, so that still works.
	newest := idle[len(idle)-1]
	if _, err := io.WriteString(newest, "GET /metrics HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	if reply, err := io.ReadAll(newest); !bytes.Contains(reply, []byte("200 OK")) {
		t.Errorf("the newest connection got %.40q, %v", reply, err)
	}
}

func TestScrape(t *testing.T) {
	body := scrape(t, serve(t))
	if !regexp.MustCompile(`\nnereid_descriptors [1-9]\d*\n(?s:.*)\nnereid_descriptors_limit [1-9]`).Match(body) {
		t.Errorf("descriptors are not counted in:\n%s", body)
	}
	for _, want := range []string{
		"nereid_commands_total 7",
		"nereid_memory_bytes 4096",
		"nereid_renderers 3",
		`nereid_context_gpu_seconds_total{capset="neptune",context="1",name="a\"} 1\\nforged \\xff"} 1.5`,
		"nereid_log_lines_lost_total 5",
		`nereid_fence_latency_seconds{quantile="0.99"} 0.25`,
		`nereid_context_calls_total{capset="neptune",context="1",name="a\"} 1\\nforged \\xff"} 9`,
	} {
		if !strings.Contains(string(body), "\n"+want+"\n") {
			t.Errorf("%s is not in:\n%s", want, body)
		}
	}
	if strings.Contains(string(body), `name="unused"`) {
		t.Error("an idle context has series")
	}
}

func TestBadAddress(t *testing.T) {
	for _, address := range []string{"9477", "http://127.0.0.1:9477/metrics", "127.0.0.1:9477/metrics", "tcp://127.0.0.1:9477", "127.0.0.1:", "unix:"} {
		if _, err := Listen(address); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}
