// Package metrics exports a device's counters in Prometheus format.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/sys/listen"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

const (
	timeout     = 10 * time.Second
	maxScrapes  = 4
	maxClients  = 64
	maxHeaderKB = 16
)

// Source is the part of a device that has counters.
type Source interface {
	Info() device.Info
	Stats() device.Stats
	Contexts() []device.ContextInfo
}

// SocketPath returns the path in an address that has a slash or starts with
// "unix:", "" for HOST:PORT, and an error for anything else.
func SocketPath(address string) (string, error) {
	if path, prefixed := strings.CutPrefix(address, "unix:"); prefixed && path != "" {
		return path, nil
	}
	// A colon before the first slash makes it a URL.
	if head, _, slash := strings.Cut(address, "/"); slash && !strings.Contains(head, ":") {
		return address, nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%q is neither HOST:PORT, such as 127.0.0.1:9477, nor unix:PATH", address)
	}
	return "", nil
}

// Listen opens a TCP port or a Unix socket.
func Listen(address string) (net.Listener, error) {
	path, err := SocketPath(address)
	switch {
	case err != nil:
		return nil, err
	case path != "":
		return listen.Unix(path)
	}
	return net.Listen("tcp", address)
}

// Serve answers requests for /metrics until ctx ends, and closes the listener.
func Serve(ctx context.Context, l net.Listener, source Source, lostLines func() uint64, log *slog.Logger) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{source, lostLines}, collectors.NewGoCollector())
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	server := &http.Server{
		Handler: mux, ReadTimeout: timeout, WriteTimeout: timeout, MaxHeaderBytes: maxHeaderKB << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), ConnState: new(clients).track,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		log.Error("metrics are no longer served", "error", err)
	}
}

// clients bounds the connections, since anyone may reach a TCP port and must not use up the
// device's descriptors. A new one never waits: the one that has been quiet longest is closed.
type clients struct {
	mu   sync.Mutex
	open []net.Conn // by their last change of state
}

func (c *clients) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	if state == http.StateClosed {
		return
	}
	if c.open = append(c.open, conn); len(c.open) > maxClients {
		_ = c.open[0].Close()
		c.open = slices.Delete(c.open, 0, 1)
	}
}

type collector struct {
	Source
	lostLines func() uint64
}

// Describe sends nothing, which lets Collect decide what there is.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	info, stats, all := c.Info(), c.Stats(), sink{ch: ch, prefix: "nereid_"}
	all.counter("commands", "Commands from the guest.", stats.Commands)
	all.counter("command_errors", "Commands that got an error reply.", stats.Errors)
	all.counter("fences", "Fences answered.", stats.Fences)
	all.counter("frames", "Frames that reached an output.", stats.Frames)
	all.counter("frames_sent", "Frames sent to QEMU.", stats.FramesSent)
	all.counter("sent_bytes", "Bytes of pixels sent to QEMU.", stats.BytesSent)
	all.counter("contexts_created", "Contexts created.", stats.ContextsCreated)
	all.counter("contexts_crashed", "Contexts whose renderer ended.", stats.ContextsCrashed)
	all.counter("contexts_hung", "Contexts that hung.", stats.ContextsHung)
	all.counter("limits_reached", "Requests refused by a limit.", stats.LimitsReached)
	all.counter("resets", "Device resets.", stats.Resets)
	all.gauge("contexts", "Contexts that exist.", uint64(info.Contexts))
	all.gauge("resources", "Resources that exist.", uint64(info.Resources))
	all.gauge("renderers", "Renderer processes that are running.", uint64(info.Renderers))
	all.gauge("blob_descriptors", "Descriptors that the guest's blobs hold.", uint64(info.BlobFiles))
	all.gauge("memory_bytes", "Host and GPU memory in use.", info.Memory)
	all.gauge("mapped_bytes", "Bytes mapped into the host-visible window.", info.Mapped)
	all.gauge("pending_fences", "Fences that the guest is waiting for.", uint64(stats.PendingFences))
	all.latency(stats.FenceLatency)
	all.counter("log_lines_lost", "Log lines that could not be written.", c.lostLines())
	all.descriptors()

	for _, x := range c.Contexts() {
		if x.State == device.ContextIdle {
			continue
		}
		one := sink{ch, "nereid_context_", prometheus.Labels{
			"context": strconv.FormatUint(uint64(x.ID), 10), "name": safetext.Escape(x.Name), "capset": x.Capset.String(),
		}}
		one.counter("calls", "Calls that the context has made.", x.Calls)
		one.counter("frames", "Frames that the context has shown.", x.Frames)
		ch <- prometheus.MustNewConstMetric(one.describe("gpu_seconds_total", "Time that the GPU has worked for the context."), prometheus.CounterValue, x.GPUTime.Seconds())
		one.gauge("memory_bytes", "Host and GPU memory of the context.", x.Memory)
		one.gauge("objects", "Renderer objects of the context.", x.Objects)
		one.gauge("pending_fences", "Fences that the context is waiting for.", uint64(x.PendingFences))
		one.latency(x.FenceLatency)
	}
}

// A sink sends metrics that share a prefix and labels. The constructors panic
// only on a bad name or on a label that is not UTF-8, which escaping rules out.
type sink struct {
	ch     chan<- prometheus.Metric
	prefix string
	labels prometheus.Labels
}

func (s sink) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(s.prefix+name, help, nil, s.labels)
}

func (s sink) counter(name, help string, value uint64) {
	s.ch <- prometheus.MustNewConstMetric(s.describe(name+"_total", help), prometheus.CounterValue, float64(value))
}

func (s sink) gauge(name, help string, value uint64) {
	s.ch <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, float64(value))
}

func (s sink) descriptors() {
	if open, err := os.ReadDir("/proc/self/fd"); err == nil {
		s.gauge("descriptors", "Descriptors that the device has open.", uint64(len(open)-1)) // less that of the listing
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		s.gauge("descriptors_limit", "Descriptors that the device may have open.", limit.Cur)
	}
}

func (s sink) latency(l device.Latency) {
	s.ch <- prometheus.MustNewConstSummary(s.describe("fence_latency_seconds", "Time from a fenced command to its reply."),
		l.Count, l.Sum.Seconds(), map[float64]float64{0.5: l.Median.Seconds(), 0.99: l.P99.Seconds()})
}
