package doctor

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

// checkRendering has nereid-lab start a device and render a frame.
func checkRendering(ctx context.Context, cfg Config) []Result {
	lab, err := server.FindProgram(server.LabProgram)
	if err != nil {
		return []Result{{"frame", Warn, "no frame was tried, since that needs " + server.LabProgram, err.Error()}}
	}
	results, err := runTrial(ctx, lab, cfg)
	if err != nil {
		return []Result{{"frame", Fail, server.LabProgram + ": " + err.Error(), "install Nereid again, so that its programs are of one version"}}
	}
	for i, r := range results {
		results[i].Cure = hostDistribution().cureFor(r)
	}
	return results
}

func runTrial(ctx context.Context, lab string, cfg Config) (results []Result, err error) {
	request, err := json.Marshal(cfg)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, lab, "trial", string(request))
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its device
	out, err := cmd.Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(out, &results)
	return results, err
}

// Describe asks the device at a QMP socket what it is and which capsets it serves.
func Describe(ctx context.Context, socket string) (qapi.Device, []qapi.Capset, error) {
	c, err := console.Dial(ctx, socket, false)
	if err != nil {
		return qapi.Device{}, nil, err
	}
	defer func() { _ = c.Close() }()
	info, err := console.Call[qapi.Device](ctx, c, "query-device", qapi.None{})
	if err != nil {
		return info, nil, err
	}
	capsets, err := console.Call[[]qapi.Capset](ctx, c, "query-capsets", qapi.None{})
	return info, capsets, err
}
