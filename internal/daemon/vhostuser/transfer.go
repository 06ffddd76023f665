package vhostuser

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// A transfer is a save or a load of the device's state. QEMU holds its big lock from the request
// that starts it to the one that checks it, and moves the bytes through a socket in between.
type transfer struct {
	load   bool
	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error
}

// These answer SET_DEVICE_STATE_FD and CHECK_DEVICE_STATE.
var succeeded, failed = vhostmsg.Encode(uint64(0)), vhostmsg.Encode(uint64(1))

// answerTransfer gives QEMU a socket in place of the pipe that it offers.
func (s *session) answerTransfer(m vhostmsg.Message) error {
	far, err := s.startTransfer(m)
	if err != nil {
		s.log.Warn("refused a vhost-user request", "request", m.Request, "error", err)
		return vhostmsg.Reply(s.conn, m, vhostmsg.Encode(vhostmsg.VringNoFD|1))
	}
	defer unixfd.Close(far)
	return vhostmsg.Reply(s.conn, m, succeeded, far)
}

func (s *session) startTransfer(m vhostmsg.Message) (far *os.File, err error) {
	request, _, err := vhostmsg.Decode[vhostmsg.StateTransfer](m.Payload)
	switch {
	case err != nil:
	case request.Phase != 0 || request.Direction > vhostmsg.DirectionLoad:
		err = fmt.Errorf("there is no transfer of direction %d in phase %d", request.Direction, request.Phase)
	case s.running:
		err = errors.New("the queues are running")
	default:
		err, s.logFailure = s.logFailure, nil
	}
	if err != nil {
		return nil, err
	}
	near, far, err := unixfd.BulkPair()
	if err != nil {
		return nil, err
	}
	s.cancelTransfer()
	t, work := &transfer{load: request.Direction == vhostmsg.DirectionLoad, done: make(chan struct{})}, func(ctx context.Context) error {
		return s.dev.Save(ctx, near, &s.flights)
	}
	if t.load {
		s.reset()
		s.flights.expect()
		work = func(ctx context.Context) error { return s.dev.Restore(ctx, near, &s.flights) }
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(ctx, func() { unixfd.Close(near) })
	t.cancel, s.transfer = cancel, t
	go func() {
		defer close(t.done)
		defer cancel(nil)
		t.err = work(ctx)
	}()
	return far, nil
}

// checkTransfer leaves the cause of a failure to the device's own log line.
func (s *session) checkTransfer() ([]byte, error) {
	t := s.transfer
	if t == nil {
		return failed, errors.New("no transfer was started")
	}
	if !s.endTransfer() {
		return failed, nil
	}
	if t.load && s.window != nil && s.inPlace() {
		s.window.restore(s.dev.Remap)
	}
	return succeeded, nil
}

// cancelTransfer ends one that the front end has not checked.
func (s *session) cancelTransfer() {
	if t := s.transfer; t != nil {
		t.cancel(errors.New("QEMU has given up"))
		s.endTransfer()
	}
}

// endTransfer waits for the transfer, and reports whether it has succeeded.
func (s *session) endTransfer() bool {
	t := s.transfer
	if <-t.done; t.err != nil && t.load {
		s.flights.forget()
	}
	s.transfer = nil
	return t.err == nil
}
