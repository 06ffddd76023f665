package vhostuser

import (
	"context"
	"log/slog"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/vring"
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
	unsharedAddress = diagnosis{slog.LevelError, "the guest gave the GPU memory that is not shared, so such commands fail; " +
		"every memory backend, also that of a DIMM added later, needs memory-backend-memfd with share=on"}
	tooManyRegions = diagnosis{slog.LevelError, "if guest RAM is shared and the GPU still cannot reach it, it has over 8 regions, " +
		"which takes a QEMU with Nereid's patches; use that, or fewer DIMMs"}
	noBlobs = diagnosis{slog.LevelWarn, "this QEMU does not pass blob resources on to the guest, so there is 2D but no Direct3D; " +
		"use a QEMU with Nereid's patches, or QEMU 11.1's vhost-user-test-device-pci"}
)

// unservedFeatures are the ring features that QEMU 11.1's GPU devices let a guest
// take though the back end never offered them. No queue starts with one.
var unservedFeatures = map[uint64]diagnosis{
	vring.FeatureRingPacked: {slog.LevelError, "the guest uses packed virtqueues, which the GPU does not serve; " +
		"remove packed=on from QEMU's -device option"},
	vring.FeatureAccessPlatform: {slog.LevelError, "the guest reaches the GPU through an IOMMU, which the GPU does not serve; " +
		"remove iommu_platform=on from QEMU's -device option"},
	vring.FeatureInOrder: {slog.LevelError, "the guest expects replies in the order of its commands, which a GPU cannot keep; " +
		"remove in_order=on from QEMU's -device option"},
}

// diagnose logs d, once for each connection. Any goroutine may call it.
func (s *session) diagnose(d diagnosis) {
	if _, told := s.told.LoadOrStore(d, true); !told {
		s.log.Log(context.Background(), d.level, d.text)
	}
}

// diagnoseAddresses explains an address that guest memory did not cover, if there
// has been one. QEMU leaves memory that is not shared out of the table without a word.
func (s *session) diagnoseAddresses() {
	if s.dev.Memory().Missed() {
		s.diagnose(unsharedAddress)
	}
}

// expectTable blames unshared RAM unless settleTable follows soon.
func (s *session) expectTable() {
	if s.tableDue == nil && len(s.regions) == 0 {
		stock := !s.inPlace()
		s.tableDue = time.AfterFunc(tableWait, func() {
			s.diagnose(unsharedRAM)
			if stock {
				s.diagnose(tooManyRegions)
			}
		})
	}
}

func (s *session) settleTable() {
	if s.tableDue != nil {
		s.tableDue.Stop()
	}
}
