// Package qmp serves the QEMU Machine Protocol for a device, and has a client
// that speaks it to a device or to QEMU. docs/qmp.md lists the commands.
//
// Whoever can connect controls the device, so a listener must admit only its
// owner. Even so, nothing that a client sends or fails to read can stop or slow
// the device.
package qmp

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/listen"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

const maxClients = 64

// maxPictures is how many screendumps run at once. Each holds a copy of the screen, so others wait.
const maxPictures = 2

// Config is what a Server needs besides its device.
type Config struct {
	// VM and Plugins are reported by query-device, and VM in events too.
	VM      string
	Plugins []renderer.Plugin
	// Files writes the files that clients name. If it is nil, screendump and trace-start are refused.
	Files Files
	// Level is the log's. If it is nil, set-log-level is refused.
	Level *slog.LevelVar
	// LostLines, if it is set, returns how many log lines could not be written.
	LostLines func() uint64
	// Quit ends the device, once the command has had its reply. If it is nil,
	// quit is refused.
	Quit func()
}

// Files writes files for a Server. Neither method may overwrite a file, but for a PNG picture with another.
type Files interface {
	// Create makes a new file, and opens it for writing.
	Create(ctx context.Context, path string) (*os.File, error)
	// WritePNG has write fill a new file, which takes the name path once it is whole.
	WritePNG(ctx context.Context, path string, write func(io.Writer) error) error
}

// Server serves one device to many clients.
type Server struct {
	cfg Config
	// pictures has an element for each screendump that is running.
	pictures chan struct{}
	dev      target

	mu       sync.Mutex
	sessions map[*session]struct{}

	// changing serializes the commands that read the device's state and then change it.
	changing  sync.Mutex
	traceFile string
}

// NewServer returns a server. It comes before its device, which needs Emit.
func NewServer(cfg Config) *Server {
	if cfg.LostLines == nil {
		cfg.LostLines = func() uint64 { return 0 }
	}
	return &Server{cfg: cfg, sessions: map[*session]struct{}{}, pictures: make(chan struct{}, maxPictures)}
}

// Serve answers clients until ctx ends. It then closes the listener and every
// connection. It may be called once.
func (s *Server) Serve(ctx context.Context, l net.Listener, dev *device.Device) {
	s.serve(ctx, l, dev)
}

func (s *Server) serve(ctx context.Context, l net.Listener, dev target) {
	s.dev = dev
	var wg sync.WaitGroup
	defer wg.Wait()
	for conn := range listen.Accept(ctx, l) {
		c := newSession(s, conn)
		if !s.add(c) {
			c.refuse(genericf("the device already has %d QMP clients", maxClients))
			continue
		}
		wg.Go(func() {
			defer s.remove(c)
			c.run(ctx)
		})
	}
}

func (s *Server) add(c *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= maxClients {
		return false
	}
	s.sessions[c] = struct{}{}
	return true
}

func (s *Server) remove(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, c)
}

var eventNames = map[device.EventKind]string{
	device.EventContextCreated:   qapi.EventContextCreated,
	device.EventContextDestroyed: qapi.EventContextDestroyed,
	device.EventContextCrashed:   qapi.EventContextCrashed,
	device.EventContextHung:      qapi.EventContextHung,
	device.EventLimitReached:     qapi.EventLimitReached,
	device.EventReset:            qapi.EventReset,
}

// Emit sends an event to every client. It never blocks, so it suits device.Config.OnEvent.
func (s *Server) Emit(e device.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) == 0 {
		return
	}
	message := newEvent(eventNames[e.Kind], qapi.EventData{
		VM:       s.cfg.VM,
		Signal:   e.Signal,
		ID:       e.Context,
		Name:     safetext.Escape(e.Name),
		Capset:   uint32(e.Capset),
		Cause:    safetext.Escape(e.Cause),
		LastCall: safetext.Escape(e.LastCall),
		Limit:    e.Limit,
		Value:    e.Value,
	})
	for c := range s.sessions {
		c.post(&message)
	}
}
