package bench

import (
	"github.com/nereid-gpu/nereid/internal/neptune/guest"
	"github.com/nereid-gpu/nereid/internal/neptune/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/proxy"
)

// A burst is a connection for calls that want no reply, which publishes them 4 KiB
// at a time. The lock and the barrier that a driver spends on each call cost more
// than a bare draw does, so only this way is the host the slower end.
type burst struct {
	proxy.Conn
	ring     *link.Ring
	used     int
	commands [4 << 10]byte
}

func newBurst(c *guest.Client) *burst { return &burst{Conn: c.Conn(), ring: c.Link().Primary()} }

func (b *burst) Begin(size, _ int) []byte {
	if b.used+size > len(b.commands) {
		b.publish()
	}
	b.used += size
	return b.commands[b.used-size : b.used]
}

func (b *burst) End() ([]byte, error) { return nil, nil }

func (b *burst) publish() {
	b.ring.Write(b.commands[:b.used])
	b.used = 0
}
