package vm

import (
	"net"
	"sync"
)

// A port is the host's end of the agent's port. It reads as one stream across the QEMUs that a guest moves through.
type port struct {
	mu     sync.Mutex
	moved  *sync.Cond
	conn   net.Conn
	moving bool
}

func newPort(conn net.Conn) *port {
	p := &port{conn: conn}
	p.moved = sync.NewCond(&p.mu)
	return p
}

func (p *port) current() net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conn
}

func (p *port) Read(b []byte) (int, error) {
	for {
		conn := p.current()
		n, err := conn.Read(b)
		if err == nil || p.after(conn) == conn {
			return n, err
		}
	}
}

// after returns the connection that follows one that has ended, or else that one.
func (p *port) after(ended net.Conn) net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.moving && p.conn == ended {
		p.moved.Wait()
	}
	return p.conn
}

func (p *port) expectMove() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moving = true
}

func (p *port) follow(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.conn.Close() // Nothing is left to say.
	p.conn, p.moving = conn, false
	p.moved.Broadcast()
}

func (p *port) close() { p.follow(p.current()) }
