package soak

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/qmp"
)

// heapSlack allows for how much was in use at the moment of the last collection.
const heapSlack = 8 << 20

// holdings is all that the device could leak.
type holdings struct {
	testenv.Footprint
	Goroutines                  int
	Contexts, Resources, Fences int
	Accounted, Mapped           uint64
	// HeapGoal is the size at which Go next collects: twice what the last collection left.
	HeapGoal int
}

func (h holdings) within(before holdings) error {
	exact := h
	exact.HeapGoal = before.HeapGoal
	if exact != before || h.HeapGoal > before.HeapGoal+heapSlack {
		return fmt.Errorf("the device holds %+v, but began with %+v", h, before)
	}
	return nil
}

// settledHoldings waits for the ends of renderers and goroutines, which lag behind replies.
func (s *soak) settledHoldings() (settled holdings) {
	since := time.Now()
	vm.Eventually(s.t, func() error {
		if now := s.holdings(); now != settled {
			settled, since = now, time.Now()
		}
		if time.Since(since) < time.Second {
			return fmt.Errorf("still changing: %+v", settled)
		}
		return nil
	})
	return settled
}

func (s *soak) holdings() holdings {
	t := s.t
	footprint, err := testenv.FootprintOf(s.PID)
	if err != nil {
		t.Fatal(err)
	}
	device, err := qmp.Call[qapi.Device](t.Context(), s.monitor, "query-device", qapi.None{})
	if err != nil {
		t.Fatal(err)
	}
	metric := s.scrape()
	return holdings{
		Footprint: footprint, Goroutines: metric("go_goroutines"), HeapGoal: metric("go_memstats_next_gc_bytes"),
		Contexts: device.Contexts, Resources: device.Resources, Fences: metric("nereid_pending_fences"),
		Accounted: uint64(device.Memory), Mapped: uint64(device.Mapped),
	}
}

func (s *soak) scrape() func(name string) int {
	t := s.t
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", s.metrics)
		},
	}}
	response, err := client.Get("http://nereid/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return func(name string) int {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
		if match == nil {
			t.Fatalf("no metric is called %s", name)
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		if err != nil {
			t.Fatal(err)
		}
		return int(value)
	}
}
