package virgl

import (
	"slices"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/renderer"
)

// feed returns an inbox that is being sent messages, and the device's end.
func feed(t *testing.T, messages ...renderer.Message) (*inbox, *renderer.Conn) {
	device, plugin, err := renderer.Pair()
	if err != nil {
		t.Fatal(err)
	}
	timeout := time.AfterFunc(time.Minute, func() { _ = device.Close() })
	in := newInbox(plugin)
	t.Cleanup(func() {
		timeout.Stop()
		_, _ = device.Close(), plugin.Close()
		for err == nil {
			_, _, err = in.next(nil)
		}
	})
	go func() {
		for _, m := range messages {
			_ = device.Send(m)
		}
	}()
	return in, device
}

func submits(context uint32, count, size int) []renderer.Message {
	return slices.Repeat([]renderer.Message{&renderer.Submit{Context: context, Data: make([]byte, size)}}, count)
}

func TestFullInboxStopsReadingAndShowsSignsOfLife(t *testing.T) {
	for name, messages := range map[string][]renderer.Message{
		"many messages":  submits(1, backlog+1, 1),
		"large messages": submits(1, 3, backlogBytes/2),
	} {
		t.Run(name, func(t *testing.T) {
			in, device := feed(t, append(messages, &renderer.Ping{Seq: 1})...)
			for range 3 {
				m, err := device.Receive()
				if pong, ok := m.(*renderer.Pong); !ok || pong.Seq != 0 {
					t.Fatalf("got %#v, %v", m, err)
				}
			}
			for range messages {
				if _, _, err := in.next(nil); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestFloodDuringACopyEndsItsContext(t *testing.T) {
	in, device := feed(t, slices.Concat(submits(1, 100, 1), submits(2, 20000, 1), []renderer.Message{&renderer.Copied{}})...)
	faults := make(chan *renderer.Fault, 1)
	go func() {
		defer close(faults)
		for {
			m, err := device.Receive()
			if fault, ok := m.(*renderer.Fault); ok || err != nil {
				faults <- fault
				return
			}
		}
	}()
	if err := in.awaitCopied(); err != nil {
		t.Fatal(err)
	}
	if fault := <-faults; fault == nil || fault.Context != 2 {
		t.Errorf("got %#v", fault)
	}
}
