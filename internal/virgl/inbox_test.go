package virgl

import (
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/renderer"
)

func TestFullInboxShowsSignsOfLife(t *testing.T) {
	device, plugin, err := renderer.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = device.Close() }).Stop()
	in := newInbox(plugin)
	for range backlog + 1 {
		if err := device.Send(&renderer.Submit{Context: 1, Data: []byte{0}}); err != nil {
			t.Fatal(err)
		}
	}
	m, err := device.Receive()
	if pong, ok := m.(*renderer.Pong); !ok || pong.Seq != 0 {
		t.Errorf("got %#v, %v", m, err)
	}
	_, _ = device.Close(), plugin.Close()
	for m != nil {
		m, _, _ = in.next(nil)
	}
}
