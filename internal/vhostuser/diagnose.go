package vhostuser

import (
	"context"
	"log/slog"
)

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

// diagnose logs d, once for each connection.
func (s *session) diagnose(d diagnosis) {
	if !s.told[d] {
		s.told[d] = true
		s.log.Log(context.Background(), d.level, d.text)
	}
}
