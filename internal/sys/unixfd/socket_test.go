package unixfd_test

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

func TestAWatchSeesDataAndAClosedSocketWithoutAllocating(t *testing.T) {
	near, far, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		t.Fatal(err)
	}
	defer unixfd.Close(far)
	awaitsData := unixfd.Watch(near)
	if n := testing.AllocsPerRun(100, func() { awaitsData() }); n != 0 || !awaitsData() {
		t.Errorf("a look at an empty socket makes %v allocations, and gives %v", n, awaitsData())
	}
	if _, err := far.Write([]byte{1}); err != nil || awaitsData() {
		t.Errorf("a packet was not seen: %v", err)
	}
	if _, _, err := unixfd.Read(near, make([]byte, 1), 0); err != nil || !awaitsData() {
		t.Errorf("a packet that has been read is still seen: %v", err)
	}
	if err := near.Close(); err != nil || awaitsData() {
		t.Errorf("a closed socket would keep its reader spinning: %v", err)
	}
}
