package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/nereid-gpu/nereid/internal/sys/threads"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// server is the launcher process.
type server struct {
	config Config
	cache  *shaderCache
	parent int // the process that gets the renderers of a dead launcher
}

// blockedThreads is how many of the launcher's goroutines may wait for a fork or a file at once.
const blockedThreads = 10

// serve answers the device until it goes, then cleans up after it.
func serve() error {
	outliveSignals()
	setup, err := inheritedSetup()
	if err != nil {
		return err
	}
	parent, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		return errors.New("only nereid starts this program")
	}
	control, err := unixfd.Conn(os.NewFile(firstFile, "device"))
	if err != nil {
		return err
	}
	threads.Reserve(1, blockedThreads)
	s := &server{config: setup.Config, cache: newShaderCache(setup.ShaderCache), parent: parent}
	if err := s.answerAll(control); err != nil {
		return err
	}
	removeSockets(setup.Sockets) // in case the parent has died
	return nil
}

// answerAll returns nil once the device has gone and its renderers have ended.
func (s *server) answerAll(control *net.UnixConn) error {
	var programs sync.WaitGroup
	defer programs.Wait()
	ctx, killAll := context.WithCancel(context.Background())
	defer killAll()
	go s.cache.keepTrimmed(ctx)
	for {
		req, files, err := receive[request](control)
		if errors.Is(err, io.EOF) {
			return nil
		}
		// A request that is lost, as for lack of descriptors, fails alone: its
		// caller sees the reply socket close.
		if errors.Is(err, unixfd.ErrTruncated) || err == nil && len(files) != 1 {
			unixfd.Close(files...)
			continue
		}
		if err != nil {
			return err
		}
		call, err := unixfd.Conn(files[0])
		switch {
		case err != nil:
		case req.Op == opOpen:
			programs.Go(func() {
				end, err := s.open(ctx, call, req)
				finish(call, end, err)
			})
		default:
			// Not waited for at exit: a dead network file system may never answer.
			go func() { finish(call, ending{}, s.answer(ctx, call, req)) }()
		}
	}
}

// finish sends a call's last reply.
func finish(call *net.UnixConn, end ending, err error) {
	rep := reply{Ending: end}
	if err != nil {
		rep.Error = fmt.Sprintf("%.4000s", err)
	}
	_ = send(call, rep)
	_ = call.Close()
}

func (s *server) answer(ctx context.Context, call *net.UnixConn, req request) error {
	switch req.Op {
	case opCreate:
		return serveCreate(call, req.Path)
	case opReplacePNG:
		return serveReplacePNG(ctx, call, req.Path)
	case opKillOrphan:
		return killOrphan(req.PID, s.parent)
	default:
		return fmt.Errorf("unknown request %d", req.Op)
	}
}

// open returns when the plugin's program has ended.
func (s *server) open(ctx context.Context, call *net.UnixConn, req request) (ending, error) {
	if req.Plugin < 0 || req.Plugin >= len(s.config.Plugins) {
		return ending{}, fmt.Errorf("there is no plugin %d", req.Plugin)
	}
	plugin := s.config.Plugins[req.Plugin]
	if plugin.Socket != "" {
		return ending{}, connect(call, plugin.Socket)
	}
	// The call is over when the device ends its half, or the launcher must exit.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = call.Read(make([]byte, 1))
		cancel()
	}()
	cache, release := s.cache.claim(cacheName(plugin.name(), req.Program))
	defer release()
	plugin = plugin.withCache(cache)
	// The device filters the other levels, so that it can change between them at any time.
	if plugin.OwnFlags && req.Debug {
		plugin.Args = slices.Concat(plugin.Args, []string{"--log-level=debug"})
	}
	return run(ctx, call, s.config.Sandbox, plugin)
}

// connect hands the device a connection to a plugin that already listens.
func connect(call *net.UnixConn, path string) error {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return fmt.Errorf("%w; the plugin must listen there with SOCK_SEQPACKET", err)
	}
	pid := unixfd.PeerPID(conn)
	file, err := conn.File()
	_ = conn.Close()
	if err != nil {
		return err
	}
	defer unixfd.Close(file)
	return send(call, reply{PID: pid}, file)
}
