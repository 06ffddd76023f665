package dxvk

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// A process can open DXVK once, so tests of Open run this program again, with
// these variables set.
const childDir, childGPU, childCache = "NEREID_TEST_DXVK", "NEREID_TEST_GPU", "NEREID_TEST_CACHE"

func TestMain(m *testing.M) {
	testenv.EnterRig()
	gpu, isChild := os.LookupEnv(childGPU)
	if !isChild {
		os.Exit(m.Run())
	}
	l, err := Open(Options{Dir: os.Getenv(childDir), GPU: gpu, ShaderCache: os.Getenv(childCache)})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("opened", l.GPU, os.Getenv("DXVK_SHADER_CACHE_PATH"))
}

var openOnce = sync.OnceValues(func() (*Library, error) { return Open(Options{}) })

func library(t *testing.T) *Library {
	t.Helper()
	l, err := openOnce()
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// testDevice is a Direct3D device, whose lock guards its immediate context.
type testDevice struct {
	sync.Mutex
	*Library
	device, context com.Object
	timeline        *Timeline
}

func newDevice(t *testing.T) *testDevice {
	t.Helper()
	d := &testDevice{Library: library(t)}
	var err error
	if d.device, err = d.CreateDevice(); err != nil {
		t.Fatal(err)
	}
	d.context = ImmediateContext(d.device)
	if d.timeline, err = NewTimeline(d.device); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.timeline.Close()
		d.context.Release()
		d.device.Release()
	})
	return d
}
