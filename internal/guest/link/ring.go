package link

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/prefetch"
)

// Ring is a command ring. Begin takes it for one command and End gives it back, so any
// goroutine may send.
type Ring struct {
	link               *Link
	id                 uint64
	blob               vgpu.Blob
	head, tail, status *atomic.Uint32
	buffer             []byte
	idleTimeout        time.Duration
	// largest is the biggest command that travels in the ring itself.
	largest int
	// closed is set when the shared words are about to go. A closed ring has passed everything.
	closed atomic.Bool

	mu sync.Mutex
	// written is tail plus the bytes not yet published; limit is how far it may go by the
	// last look at head, which keeps the host's cache line out of the draw path.
	written, limit uint32
	route          route
	open           []byte // The command between Begin and End.
	scratch        []byte
	reply          []byte
	upload         transport.Window
	replies        windows
	uploads        windows
	blobsSeen      uint32
	started        time.Time
	lastSubmit     time.Duration
	notified       bool
	notifiedHead   uint32
	notify         []byte
}

// lookAhead is how many bytes before their use a ring asks for its cache lines.
const lookAhead = 512

// route says where the open command is being written.
type route uint8

const (
	inPlace    route = iota
	straddling       // In scratch, to be copied round the end of the buffer.
	uploaded         // In an upload blob.
	dropped          // In scratch, because the link has failed.
)

func (l *Link) createRing(size uint32, idleTimeout time.Duration) (*Ring, error) {
	blob, err := l.gpu.CreateShared(uint64(roundUp(transport.RingBufferOffset+int(size)+4, pageSize)))
	if err != nil {
		return nil, fmt.Errorf("create a command ring: %w", err)
	}
	l.ringsMu.Lock()
	defer l.ringsMu.Unlock()
	l.lastRingID++
	mem := blob.Bytes()
	r := &Ring{
		link: l, id: l.lastRingID, blob: blob, idleTimeout: idleTimeout,
		head:    transport.Word32(mem, transport.RingHeadOffset),
		tail:    transport.Word32(mem, transport.RingTailOffset),
		status:  transport.Word32(mem, transport.RingStatusOffset),
		buffer:  mem[transport.RingBufferOffset:][:size],
		largest: int(size / 16), limit: size,
		started: time.Now(), lastSubmit: -idleTimeout,
		notify: transport.Append(nil, 0, 0, transport.RingNotify{RingID: l.lastRingID}),
	}
	create := transport.StandardRing(r.id, blob.ID(), size)
	create.IdleTimeout = uint64(idleTimeout)
	create.HeartbeatPeriod = uint32(l.options.Heartbeat.Microseconds())
	if err := l.gpu.Submit(transport.Append(nil, 0, 0, create)); err != nil {
		return nil, errors.Join(fmt.Errorf("create a command ring: %w", err), blob.Close())
	}
	l.rings = append(l.rings, r)
	return r, nil
}

// Link is the link that the ring belongs to.
func (r *Ring) Link() *Link { return r.link }

// Position is the seqno just after the last published command, or 0 on a closed ring.
func (r *Ring) Position() uint32 {
	if r.closed.Load() {
		return 0
	}
	return r.tail.Load()
}

// Check is Link.Err for a caller that sends nothing while it waits, and so would not otherwise
// see that the host has marked the ring fatal.
func (r *Ring) Check() error {
	if r.status.Load()&transport.StatusFatal != 0 {
		r.link.Fail(ErrFatal)
	}
	return r.link.Err()
}

// Passed reports whether the host has executed everything up to a position. Only what lies
// between head and tail is pending, so a position may be of any age.
func (r *Ring) Passed(position uint32) bool {
	if r.closed.Load() {
		return true
	}
	head := r.head.Load()
	return position-head-1 >= r.tail.Load()-head
}

// Begin takes the ring and returns size bytes for the caller to fill with one command.
// A replySize above 0 reserves that much for a reply, which the command must ask for; the
// caller then calls Wait before End.
func (r *Ring) Begin(size, replySize int) []byte {
	r.mu.Lock()
	at := int(r.written) & (len(r.buffer) - 1)
	if replySize == 0 && size <= r.largest && size <= int(r.limit-r.written) && at+size <= len(r.buffer) {
		// The host read these lines a lap ago, and publishing would wait for each.
		prefetch.ForWrite(r.buffer[(at+lookAhead)&(len(r.buffer)-1):])
		r.route, r.open = inPlace, r.buffer[at:at+size]
		return r.open
	}
	return r.beginSlowly(size, replySize)
}

func (r *Ring) beginSlowly(size, replySize int) []byte {
	var err error
	r.reply = nil
	// Both windows come first: a new blob puts a wait in the ring, and nothing may stand
	// between SET_REPLY_STREAM and its command.
	if size > r.largest {
		r.upload, r.open, err = r.uploads.take(r, size)
		r.link.Fail(err)
	}
	if replySize > 0 && r.link.Err() == nil {
		var window transport.Window
		window, r.reply, err = r.replies.take(r, replySize)
		r.link.Fail(err)
		clear(r.reply[:min(len(r.reply), transport.ReplyHeaderSize)])
		put(r, transport.SetReplyStream(window))
	}
	switch at := int(r.written) & (len(r.buffer) - 1); {
	case r.link.Err() != nil || size <= r.largest && !r.makeRoom(size):
		r.route = dropped
	case size > r.largest:
		r.route = uploaded
		return r.open
	case at+size <= len(r.buffer):
		r.route, r.open = inPlace, r.buffer[at:at+size]
		return r.open
	default:
		r.route = straddling
	}
	r.scratch = slices.Grow(r.scratch[:0], size)
	r.open = r.scratch[:size]
	return r.open
}

// makeRoom waits until size more bytes fit.
func (r *Ring) makeRoom(size int) bool {
	if size <= int(r.limit-r.written) {
		return true
	}
	// Waiting for a good part of the buffer saves coming back for every command. At most two
	// small commands are unpublished, so the host can get that far.
	if !r.await(r.written + uint32(max(size, r.largest*2)) - uint32(len(r.buffer))) {
		return false
	}
	r.limit = r.head.Load() + uint32(len(r.buffer))
	return true
}

// put adds a short transport command, without publishing it, while the ring is held.
func put[B transport.Body](r *Ring, body B) {
	var storage [64]byte
	if cmd := transport.Append(storage[:0], 0, 0, body); r.link.Err() == nil && r.makeRoom(len(cmd)) {
		r.copyIn(cmd)
	}
}

func (r *Ring) copyIn(cmd []byte) {
	n := copy(r.buffer[int(r.written)&(len(r.buffer)-1):], cmd)
	copy(r.buffer, cmd[n:])
	r.written += uint32(len(cmd))
}

// Wait publishes the open command and returns its reply, which is valid until End. If the
// link has failed, the reply is nil.
func (r *Ring) Wait() []byte {
	r.publish()
	if !r.await(r.written) {
		return nil
	}
	return r.reply
}

// End publishes the open command, unless Wait did, and gives the ring back. It returns the
// position after the command.
func (r *Ring) End() uint32 {
	r.publish()
	position := r.written
	r.mu.Unlock()
	return position
}

func (r *Ring) publish() {
	switch r.route {
	case inPlace:
		r.written += uint32(len(r.open))
	case straddling:
		r.copyIn(r.open)
	case uploaded:
		put(r, transport.ExecuteStream(r.upload))
	case dropped:
		return
	}
	r.route = dropped
	// The store is sequentially consistent, and so pairs with the host setting IDLE and then
	// reading tail: one side always sees the other.
	r.tail.Store(r.written)
	if r.status.Load()&(transport.StatusIdle|transport.StatusFatal) != 0 || r.link.options.NotifyByClock {
		r.wake()
	}
}

func (r *Ring) wake() {
	if r.status.Load()&transport.StatusFatal != 0 {
		r.link.Fail(ErrFatal)
		return
	}
	if r.link.options.NotifyByClock {
		now := time.Since(r.started)
		quiet := now - r.lastSubmit
		if r.lastSubmit = now; quiet < r.idleTimeout {
			return
		}
	} else {
		// While head stands still, the host has yet to act on the last notification, and will
		// see this command too when it does.
		head := r.head.Load()
		if r.notified && head == r.notifiedHead {
			return
		}
		r.notified, r.notifiedHead = head != r.written, head
	}
	r.link.Fail(r.link.gpu.Submit(r.notify))
}

// NewBlob creates shared memory that the ring's later commands may name. The caller closes it.
func (r *Ring) NewBlob(size uint64) (vgpu.Blob, error) {
	if err := r.link.Err(); err != nil {
		return nil, err
	}
	blob, err := r.link.gpu.CreateShared(size)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.announceBlobs(); err != nil {
		return nil, errors.Join(err, blob.Close())
	}
	return blob, nil
}

// announceBlobs tells the held ring that the blobs created so far exist.
func (r *Ring) announceBlobs() error {
	r.blobsSeen++
	seqno := transport.Seqno{RingID: r.id, Seqno: r.blobsSeen}
	if err := r.link.submitAndWait(transport.Append(nil, 0, 0, transport.SubmitVQSeqno(seqno))); err != nil {
		return err
	}
	put(r, transport.WaitVQSeqno(seqno))
	return nil
}

// After makes the ring's later commands wait until peer has executed up to a position.
func (r *Ring) After(peer *Ring, position uint32) {
	if peer != r && !peer.Passed(position) {
		Send(r, 0, transport.WaitPeer{RingID: peer.id, Seqno: position})
	}
}

// AfterPeers makes the ring's later commands wait for all that the other rings hold now.
func (r *Ring) AfterPeers() {
	var storage [4]transport.Seqno
	for _, peer := range r.peers(storage[:0]) {
		Send(r, 0, transport.WaitPeer(peer))
	}
}

// Await waits until the host has executed everything up to a position of any age.
func (r *Ring) Await(position uint32) error {
	if !r.Passed(position) {
		r.await(position)
	}
	return r.link.Err()
}

// Drain waits until the host has executed every published command.
func (r *Ring) Drain() error { return r.Await(r.Position()) }

// Close destroys the ring once the host has executed its commands.
func (r *Ring) Close() error {
	l := r.link
	// Draining first notices a dead host, for which nobody would retire the fence in time.
	if r.Drain() == nil {
		l.Fail(l.submitAndWait(transport.Append(nil, 0, 0, transport.RingDestroy{RingID: r.id})))
	}
	l.ringsMu.Lock()
	l.rings = slices.DeleteFunc(l.rings, func(other *Ring) bool { return other == r })
	l.ringsMu.Unlock()
	r.closed.Store(true)
	for _, pool := range []*Pool{l.Data, l.Maps, l.Feedback} {
		pool.retire(r)
	}
	return errors.Join(r.replies.close(), r.uploads.close(), r.blob.Close())
}
