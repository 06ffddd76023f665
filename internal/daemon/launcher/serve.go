package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// server is the launcher process.
type server struct {
	config Config

	mu      sync.Mutex
	sockets map[string]fs.FileInfo // to remove at exit
}

// serve answers the device until it goes, then cleans up after it.
func serve() error {
	// A service manager signals the whole unit; the launcher must outlive the
	// device to clean up. Notify, unlike Ignore, is not inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	config, err := inheritedConfig()
	if err != nil {
		return err
	}
	control, err := unixfd.Conn(os.NewFile(firstFile, "device"))
	if err != nil {
		return err
	}
	if err := closeInherited(); err != nil {
		return err
	}
	s := &server{config: config, sockets: map[string]fs.FileInfo{}}
	defer s.removeSockets()
	var programs sync.WaitGroup
	defer programs.Wait()
	ctx, killAll := context.WithCancel(context.Background())
	defer killAll()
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
			programs.Go(func() { finish(call, s.open(ctx, call, req.Plugin)) })
		default:
			// Not waited for at exit: a dead network file system may never answer.
			go func() { finish(call, s.serveFile(call, req)) }()
		}
	}
}

// finish sends a call's last reply.
func finish(call *net.UnixConn, err error) {
	var rep reply
	if err != nil {
		rep.Error = err.Error()
	}
	_ = send(call, rep)
	_ = call.Close()
}

func (s *server) open(ctx context.Context, call *net.UnixConn, index int) error {
	if index < 0 || index >= len(s.config.Plugins) {
		return fmt.Errorf("there is no plugin %d", index)
	}
	// The call is over when the device ends its half, or the launcher must exit.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = call.Read(make([]byte, 1))
		cancel()
	}()
	plugin := s.config.Plugins[index]
	if plugin.Socket != "" {
		return connect(ctx, call, plugin.Socket)
	}
	return run(ctx, call, Config{Sandbox: s.config.Sandbox, Plugins: []Plugin{plugin}})
}

// connect hands the device a connection to a plugin that already listens.
func connect(ctx context.Context, call *net.UnixConn, path string) error {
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
	err = send(call, reply{PID: pid}, file)
	unixfd.Close(file)
	if err == nil {
		<-ctx.Done()
	}
	return err
}
