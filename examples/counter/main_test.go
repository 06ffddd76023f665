package main

import (
	"context"
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

func TestAGuestCounts(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	gpu := frontendtest.Start(t, frontend.Options{}, "--d3d11=off", "--sandbox=require", "--plugin="+testenv.Program(t, "./examples/counter"))
	caps, err := gpu.Capset(30)
	must(err)
	c, err := gpu.NewContext(30, 1, "test")
	must(err)
	blob, err := c.CreateShared(4096)
	must(err)
	submit := func(command []byte) {
		t.Helper()
		fence, err := c.SubmitFenced(0, command)
		must(err)
		must(fence.Wait(ctx))
	}
	for range 3 {
		submit(binary.LittleEndian.AppendUint32(nil, blob.ID()))
	}
	if string(caps) != "counter1" || blob.Bytes()[0] != 3 {
		t.Errorf("the capset is %q and the count %d", caps, blob.Bytes()[0])
	}

	submit([]byte("too long"))
	testenv.Eventually(t, "the plugin's complaint", func() bool { return strings.Contains(gpu.Log(), "a command has 4 bytes, not 8") })
}
