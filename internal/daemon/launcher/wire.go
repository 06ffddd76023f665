package launcher

import (
	"encoding/json"
	"errors"
	"net"
	"os"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// setupVariable carries a setup to the launcher and its parent, and a setup of one plugin to the
// stage that confines it.
const setupVariable = "_NEREID_LAUNCHER"

type setup struct {
	Config
	Sockets []socketFile
}

// environment returns that of a process which is to inherit the setup.
func (s setup) environment() ([]string, error) {
	text, err := json.Marshal(s)
	return append(sandbox.Environment(), setupVariable+"="+string(text)), err
}

func inheritedSetup() (s setup, err error) {
	err = json.Unmarshal([]byte(os.Getenv(setupVariable)), &s)
	return s, err
}

// firstFile is the descriptor of exec.Cmd's first extra file.
const firstFile = 3

type op int

const (
	// opOpen is answered with the plugin's socket and, for a program, its
	// output. A second reply says how the program ended. The end of the
	// device's half of the call kills it.
	opOpen op = iota + 1
	// opCreate is answered with a new file.
	opCreate
	// opReplacePNG is answered with a new file too. It takes the place of Path if
	// the device then sends a second request. A last reply says whether it did.
	opReplacePNG
	// opKillOrphan ends a renderer that an earlier launcher started.
	opKillOrphan
)

// A request comes with one descriptor: the socket for its replies.
type request struct {
	Op     op
	Plugin int
	// Program is the guest's name for the program that a renderer will serve, or nil.
	Program *string
	Debug   bool
	Path    string
	PID     int
}

type reply struct {
	PID    int
	Ending ending
	Error  string
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

// noAnswer is the error of a call that got no reply.
type noAnswer struct{ cause error }

func (e noAnswer) Error() string { return "the launcher did not answer: " + e.cause.Error() }

func (e noAnswer) Unwrap() error { return e.cause }

const maxPacket = 32 << 10

func send[T request | reply](c *net.UnixConn, message T, files ...*os.File) error {
	packet, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(packet) > maxPacket {
		return unixfd.ErrTruncated
	}
	return unixfd.Write(c, packet, files...)
}

func receive[T request | reply](c *net.UnixConn) (message T, files []*os.File, err error) {
	packet := make([]byte, maxPacket)
	n, files, err := unixfd.Read(c, packet, 2)
	if err == nil {
		err = json.Unmarshal(packet[:n], &message)
	}
	if err != nil {
		unixfd.Close(files...)
		files = nil
	}
	return message, files, err
}
