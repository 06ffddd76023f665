package vhostuser

import (
	"context"
	"log/slog"
	"time"
)

// tableWait is how long after the features the first memory table may come. A
// QEMU that has no shared RAM to describe gives up between the two, and tells
// the back end nothing.
const tableWait = 2 * time.Second

// diagnosis is a mistake in setting up the VM that QEMU itself keeps quiet about.
type diagnosis struct {
	level slog.Level
	text  string
}

var (
	unsharedRAM = diagnosis{slog.LevelError, "guest RAM is not shared, so the GPU cannot work; start QEMU with " +
		"-object memory-backend-memfd,id=mem,size=SIZE,share=on -machine memory-backend=mem"}
	noBlobs = diagnosis{slog.LevelWarn, "this QEMU does not pass blob resources on to the guest, so there is 2D but no Direct3D; " +
		"use a QEMU with Nereid's patches, or QEMU 11.1's vhost-user-test-device-pci"}
	packedRing = diagnosis{slog.LevelError, "the guest uses packed virtqueues, which the GPU does not serve; " +
		"remove packed=on from QEMU's -device option"}
)

// diagnose logs d, once for each connection. Any goroutine may call it.
func (s *session) diagnose(d diagnosis) {
	if _, told := s.told.LoadOrStore(d, true); !told {
		s.log.Log(context.Background(), d.level, d.text)
	}
}

// expectTable blames unshared RAM unless settleTable follows soon.
func (s *session) expectTable() {
	if s.tableDue == nil && len(s.regions) == 0 {
		s.tableDue = time.AfterFunc(tableWait, func() { s.diagnose(unsharedRAM) })
	}
}

func (s *session) settleTable() {
	if s.tableDue != nil {
		s.tableDue.Stop()
	}
}
