package device_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestATraceThatFailsIsLoggedWithItsFile(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	path := filepath.Join(t.TempDir(), "game.trace")
	f, err := os.Create(path)
	must(t, err)
	must(t, g.StartTrace(f, device.TraceFilter{}))
	g.do(createContext(1, neptune, "game.exe"), submit(1, 1))
	p := m.serve()
	start := receive[*renderer.StartTrace](p)
	renderer.CloseFiles(start)

	const cause = "no space left on device"
	p.send(&renderer.TraceEnded{Context: start.Context, Error: cause})
	if _, err := g.StopTrace(); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), cause) {
		t.Errorf("stopping the trace gave %v", err)
	}
	g.wantLog("file=" + path)
	g.wantLog(cause)
}
