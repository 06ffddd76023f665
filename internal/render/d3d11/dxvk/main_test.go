package dxvk

import (
	"fmt"
	"os"
	"sync"
	"testing"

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

func newDevice(t *testing.T) *Device {
	t.Helper()
	d := must(library(t).NewDevice())(t)
	t.Cleanup(d.Close)
	return d
}
