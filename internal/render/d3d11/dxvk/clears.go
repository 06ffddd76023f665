package dxvk

import "github.com/nereid-gpu/nereid/internal/neptune/com"

// FlushClears makes DXVK carry out the clears that it has put off. Each keeps its texture's memory
// alive, even after a release and a flush. The caller holds the device's immediate context.
func FlushClears(device com.Object) {
	n := newNudge(device)
	n.flushClears()
	n.close()
}
