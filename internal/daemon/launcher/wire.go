package launcher

import (
	"encoding/json"
	"net"
	"os"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// configVariable carries a Config to the launcher, and a Config of one plugin
// to the stage that confines it.
const configVariable = "_NEREID_LAUNCHER"

// firstFile is the descriptor of exec.Cmd's first extra file.
const firstFile = 3

type op int

const (
	// opOpen is answered with the plugin's socket and, for a program, its
	// output. A second reply says how the program ended. The end of the
	// device's half of the call kills it.
	opOpen op = iota + 1
	opCreate
	opRemoveAtExit
)

// A request comes with one descriptor: the socket for its replies.
type request struct {
	Op     op
	Plugin int
	Path   string
}

type reply struct {
	PID   int
	Error string
}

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

func inheritedConfig() (config Config, err error) {
	err = json.Unmarshal([]byte(os.Getenv(configVariable)), &config)
	return config, err
}
