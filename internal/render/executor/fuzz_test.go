package executor

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// FuzzContext feeds a renderer with no back end a ring's memory and a payload for
// the context channel. Whatever they hold, the context must then close.
func FuzzContext(f *testing.F) {
	const blobSize, ringSize = 8192, 4096
	create := transport.Append(nil, 0, 0, transport.StandardRing(1, 1, ringSize))
	stream := transport.Append(nil, 0, 0, transport.SetReplyStream{ResourceID: 1, Offset: 6000, Size: 256})
	stream = transport.Append(stream, 0, transport.FlagReply, transport.EventArm{Token: 1, Timeline: 32})
	stream = transport.Append(stream, 1, transport.FlagReply, transport.QueryInterface{GuestID: 2})
	stream = transport.Append(stream, 0, transport.FlagReply, transport.Map{ContextID: 1, BlobID: 1})
	stream = transport.AppendRelease(stream, 1, transport.Seqno{RingID: 1, Seqno: 4})
	stream = transport.AppendUpdate(stream, 2, 1, transport.Update{}, []byte{1})
	stream = transport.Append(stream, 0, 0, transport.ExecuteStream{ResourceID: 1, Offset: transport.RingBufferOffset, Size: 40})
	f.Add(create, stream)
	f.Add(stream, stream)
	f.Add(transport.Append(create, 0, 0, transport.RingWaitSeqno{RingID: 1, Seqno: 40}), transport.Append(nil, 0, 0, transport.WaitPeer{RingID: 2}))

	f.Fuzz(func(t *testing.T, payload, commands []byte) {
		near, far, err := renderer.Pair()
		must(t, err)
		go func() {
			for err := error(nil); err == nil; _, err = near.Receive() {
				continue
			}
		}()
		status, statusFile, err := renderer.NewStatus()
		must(t, err)
		defer status.Unmap()
		s, err := newContext(far, &renderer.CreateContext{Context: 1, Status: statusFile, Limits: renderer.Limits{Rings: 8}},
			Options{WireVersion: 2, Linger: true, Log: slog.New(slog.DiscardHandler)})
		must(t, err)

		file, err := unixfd.Memfd("blob", blobSize)
		must(t, err)
		mem, err := unixfd.Map(file, 0, blobSize)
		must(t, err)
		defer unixfd.Unmap(mem)
		tail := uint32(copy(mem[transport.RingBufferOffset:][:ringSize], commands))
		transport.Word32(mem, transport.RingTailOffset).Store(tail)
		s.handle(&renderer.Attach{Resource: 1, Memory: renderer.Memory{Kind: renderer.MemoryShared, Size: blobSize, File: file}})
		b := s.blobs.byID[1]
		s.handle(&renderer.Fence{Timeline: 32, Seq: 1})
		s.handle(&renderer.Submit{Data: payload})
		for range 50 {
			if s.ended.Load() || transport.Word32(mem, transport.RingHeadOffset).Load() == tail {
				break
			}
			time.Sleep(50 * time.Microsecond)
		}
		s.stop()
		s.close()
		must(t, errors.Join(near.Close(), far.Close()))
		if refs := b.refs.Load(); refs != 0 {
			t.Errorf("the blob is left with %d references", refs)
		}
	})
}
