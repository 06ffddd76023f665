package link

import (
	"encoding/binary"
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// maxFixedCommand is the size of SHARED_OPEN_RES, the longest fixed transport command.
const maxFixedCommand = 168

// Write sends an encoded command that wants no reply, and returns the position after it.
func (r *Ring) Write(cmd []byte) uint32 {
	copy(r.Begin(len(cmd), 0), cmd)
	return r.End()
}

// Send sends a transport command that wants no reply, and returns the position after it.
func Send[B transport.Body](r *Ring, object uint64, body B) uint32 {
	transport.Append(r.Begin(transport.SizeOf[B](), 0)[:0], object, 0, body)
	return r.End()
}

// Call sends a transport command and waits for its HRESULT and reply. An error means that the
// link has failed.
func Call[R transport.Reply, B transport.Body](r *Ring, object uint64, body B) (uint32, R, error) {
	var storage [maxFixedCommand]byte
	cmd := transport.Append(storage[:0], object, transport.FlagReply, body)
	copy(r.Begin(len(cmd), transport.ReplySize[R]()), cmd)
	defer r.End()
	result, reply, err := transport.DecodeReply[R](r.Wait(), transport.Type(binary.LittleEndian.Uint32(cmd)))
	if err != nil {
		r.link.Fail(err)
		return 0, reply, r.link.Err()
	}
	return result, reply, nil
}

// Release drops one registration of an object, once every other ring has executed what it
// holds now.
func (r *Ring) Release(object uint64) {
	var (
		waits   [4]transport.Seqno
		storage [maxFixedCommand]byte
	)
	r.Write(transport.AppendRelease(storage[:0], object, r.peers(waits[:0])...))
}

// errTooLarge is for a command or slot whose size the wire's 32-bit fields cannot hold.
var errTooLarge = errors.New("more than 1 GiB in one piece")

const maxPiece = 1 << 30
