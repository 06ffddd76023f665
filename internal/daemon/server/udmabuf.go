package server

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/nereid-gpu/nereid/internal/daemon/display"
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
)

// nvidiaModule exists while NVIDIA's own driver is loaded. Its EGL is not known to
// take a udmabuf as a plain texture, and QEMU shows nothing if an import fails.
const nvidiaModule = "/sys/module/nvidia"

// openUdmabuf returns the display's options for the setting udmabuf, and the
// function that frees them. The sandbox must not have closed yet.
func openUdmabuf(setting string, log *slog.Logger) (display.Options, func(), error) {
	always := setting == "on"
	if _, err := os.Stat(nvidiaModule); setting == Off || err == nil && !always {
		return display.Options{}, func() {}, nil
	}
	dev, err := dmabuf.Open()
	switch {
	case err == nil:
		return display.Options{Wrap: dev.Wrap, AnyDisplay: always}, func() { closeAndLog(dev, dmabuf.Path, log) }, nil
	case always:
		return display.Options{}, nil, fmt.Errorf("--udmabuf=on: %w; load the udmabuf module, and let this user open the device", err)
	}
	log.Debug("frames will not be dma-bufs", "error", err)
	return display.Options{}, func() {}, nil
}
