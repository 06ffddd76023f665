package server

import (
	"log/slog"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
)

// StartReplayer returns a launcher whose one plugin is the Direct3D renderer,
// set to play traces. A trace may come from anybody, so it is confined as it
// would be for a guest.
func StartReplayer(r Renderers, mode sandbox.Mode, log *slog.Logger) (*launcher.Launcher, error) {
	r.D3D11 = "require"
	wanted, err := r.plugins(mode, log)
	if err != nil {
		return nil, err
	}
	wanted[0].Args = append(wanted[0].Args, "--replay")
	return launcher.Start(launcherConfig(mode, wanted), log)
}
