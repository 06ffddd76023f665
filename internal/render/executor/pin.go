package executor

import "fmt"

// Blob resolves a resource id. The result is valid until the next FlushAndAdvance.
func (ch *Channel) Blob(id uint32) (*Blob, error) {
	var changes uint64
	if !ch.inline {
		changes = ch.s.blobs.queued.Load()
	}
	if b := ch.pinnedBlob(id, changes); b != nil {
		return b, nil
	}
	if changes != ch.pinnedAt && len(ch.pinned) > 0 {
		ch.Stream().Sync()
		ch.unpin()
	}
	b, err := ch.s.blobs.get(id, changes, nil)
	if err != nil {
		return nil, err
	}
	ch.pinned, ch.pinnedAt = append(ch.pinned, b), changes
	return b, nil
}

// KnownBlob returns a blob if the channel has it at hand, and otherwise nil. It never waits.
func (ch *Channel) KnownBlob(id uint32) *Blob { return ch.pinnedBlob(id, ch.s.blobs.queued.Load()) }

// pinnedBlob returns a blob that was resolved at this count of changes, or nil.
func (ch *Channel) pinnedBlob(id uint32, changes uint64) *Blob {
	for _, b := range ch.pinned {
		if b.id == id && changes == ch.pinnedAt {
			return b
		}
	}
	return nil
}

// Window resolves a range of a blob. The result is valid until the next FlushAndAdvance.
func (ch *Channel) Window(id, offset uint32, size uint64) (*Blob, []byte, error) {
	b, err := ch.Blob(id)
	if err != nil {
		return nil, nil, err
	}
	mem, err := b.window(offset, size)
	return b, mem, err
}

func (ch *Channel) unpin() {
	for _, b := range ch.pinned {
		b.Drop()
	}
	ch.pinned = ch.pinned[:0]
}

// Slot resolves a feedback slot, where the renderer publishes a value that the guest polls.
func (ch *Channel) Slot(id, offset uint32, size uint64) (*Blob, []byte, error) {
	if offset%8 != 0 {
		return nil, nil, fmt.Errorf("a slot at offset %d is not aligned", offset)
	}
	return ch.Window(id, offset, size)
}
