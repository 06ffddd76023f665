package native

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Front is the Go side of what joins the library to a system. See native.h for the C side.
type Front struct {
	// Name starts each message to the user.
	Name string
	// Program names the context in the host's log.
	Program string
	// KeepEvent takes hold of a handle that the program has passed as an event.
	KeepEvent func(d3d.Handle) (Event, error)
	// HasWindows says that each swap chain gets a Window before its first Present.
	HasWindows bool
}

// front is that of libnereid-d3d11.so until Start replaces it.
var front = Front{Name: "libnereid-d3d11", Program: executableName(), KeepEvent: keepEventFD}

func executableName() string {
	path, _ := os.Executable() // A context can do without a name.
	return filepath.Base(cmp.Or(path, "program"))
}

// Window is where a swap chain's frames go under a front that has windows.
type Window struct {
	// Refresh is the time for which a monitor shows one picture.
	Refresh time.Duration
	// Show is called once for each successful Present, in order, and returns when the picture
	// is no longer needed. The picture is empty if the frame is not to be shown.
	Show func(client.Picture)
}

// SetWindow tells a swap chain of its window. The program must not be using the swap chain.
func SetWindow(chain uintptr, window Window) { address(chain).face().object.swapChain.window = window }

// NewOutput returns a reference to a new IDXGIOutput6 that has only the methods of IUnknown and
// private data. The front serves the others.
func NewOutput() uintptr {
	graph.Lock()
	defer graph.unlock()
	o := newObject(0, d3d.IDXGIOutput6, nil)
	o.addRef()
	return uintptr(o.main.address)
}
