package vhostuser

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// maxMemSlots is how many regions guest memory may have. It is the number that
// KVM long allowed, and so what other vhost-user back ends answer.
const maxMemSlots = 509

func (s *session) setMemTable(m *vhostmsg.Message) error {
	s.settleTable()
	table, rest, err := vhostmsg.Decode[vhostmsg.MemTable](m.Payload)
	if err != nil {
		return err
	}
	if uint64(table.Count) != uint64(len(m.Files)) {
		return fmt.Errorf("%d memory regions came with %d descriptors", table.Count, len(m.Files))
	}
	described := make([]vhostmsg.MemRegion, table.Count)
	regions := make([]virtqueue.Region, table.Count)
	for i := range regions {
		if described[i], rest, err = vhostmsg.Decode[vhostmsg.MemRegion](rest); err != nil {
			return err
		}
		r := described[i]
		regions[i] = virtqueue.Region{Addr: r.GuestAddr, Size: r.Size, File: m.Files[i], Offset: r.Offset}
	}
	m.Files = nil
	if err := s.dev.Memory().SetRegions(regions); err != nil {
		return err
	}
	s.regions = described
	return nil
}

func (s *session) addMemRegion(m *vhostmsg.Message) error {
	s.settleTable()
	r, _, err := vhostmsg.Decode[vhostmsg.SingleRegion](m.Payload)
	if err != nil {
		return err
	}
	f, err := m.TakeFile()
	if err != nil {
		return err
	}
	if len(s.regions) == maxMemSlots {
		unixfd.Close(f)
		return fmt.Errorf("guest memory may have at most %d regions", maxMemSlots)
	}
	if err := s.dev.Memory().AddRegion(virtqueue.Region{Addr: r.GuestAddr, Size: r.Size, File: f, Offset: r.Offset}); err != nil {
		return err
	}
	s.regions = append(s.regions, r.MemRegion)
	return nil
}

func (s *session) removeMemRegion(payload []byte) error {
	r, _, err := vhostmsg.Decode[vhostmsg.SingleRegion](payload)
	if err != nil {
		return err
	}
	if err := s.dev.Memory().RemoveRegion(r.GuestAddr, r.Size); err != nil {
		return err
	}
	s.regions = slices.DeleteFunc(s.regions, func(old vhostmsg.MemRegion) bool { return old.GuestAddr == r.GuestAddr })
	return nil
}

// guestAddr translates an address of the front end's process.
func (s *session) guestAddr(user uint64) (uint64, bool) {
	for _, r := range s.regions {
		if user-r.UserAddr < r.Size {
			return r.GuestAddr + (user - r.UserAddr), true
		}
	}
	return 0, false
}

func (s *session) setLogBase(m *vhostmsg.Message) error {
	log, _, err := vhostmsg.Decode[vhostmsg.Log](m.Payload)
	if err != nil {
		return err
	}
	var bitmap []byte
	if log.Size > 0 && len(m.Files) == 1 {
		if bitmap, err = unixfd.Map(m.Files[0], log.Offset, log.Size); err != nil {
			err = fmt.Errorf("mapping the dirty log, without which a running VM is not saved whole: %w", err)
		}
	}
	s.logFailure = err
	s.setDirtyLog(bitmap)
	return err
}

func (s *session) setDirtyLog(bitmap []byte) {
	s.dev.Memory().SetLog(bitmap)
	unixfd.Unmap(s.dirtyLog)
	s.dirtyLog = bitmap
}
