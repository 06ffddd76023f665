package metrics

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
)

type fixed struct{}

func (fixed) Info() device.Info { return device.Info{Memory: 4096} }

func (fixed) Stats() device.Stats {
	return device.Stats{Commands: 7, FenceLatency: device.Latency{Count: 2, P99: 250 * time.Millisecond}}
}

func (fixed) Contexts() []device.ContextInfo {
	return []device.ContextInfo{
		{ID: 1, Name: "a\"} 1\nforged \xff", Capset: capset.Neptune, State: device.ContextRunning, Calls: 9},
		{ID: 2, Name: "b", Capset: capset.Neptune, State: device.ContextCrashed},
		{ID: 3, Name: "unused", State: device.ContextIdle},
	}
}

func TestScrape(t *testing.T) {
	l, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() { Serve(t.Context(), l, fixed{}, slog.New(slog.DiscardHandler)) })
	t.Cleanup(wg.Wait)
	response, err := http.Get("http://" + l.Addr().String() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"nereid_commands_total 7",
		"nereid_memory_bytes 4096",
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
