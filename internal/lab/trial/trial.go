// Package trial makes the checks of "nereid doctor" that start a device and render a frame.
package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/operator/doctor"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
)

const (
	trialTimeout  = 2 * time.Minute
	scenesTimeout = 10 * time.Minute
	frameTimeout  = 20 * time.Second
	// pixelStep is the spacing of the pixels that are compared.
	pixelStep = 7

	vulkanCure = "install the GPU's Vulkan 1.3 driver (mesa-vulkan-drivers, or NVIDIA's), and see GPU access above"
	logCure    = "run 'nereid doctor --log-level=debug' for the renderer's own account; --gpu tries another GPU"
)

// Run tries the real thing, since only a renderer knows what it can load.
func Run(ctx context.Context, cfg doctor.Config) []doctor.Result {
	results := trial(ctx, cfg)
	failed := slices.IndexFunc(results, isFailure)
	if failed >= 0 && cfg.Sandbox != sandbox.Off && !slices.ContainsFunc(trial(ctx, cfg, "--sandbox=off"), isFailure) {
		results[failed].Cure = "it works without the sandbox, which therefore lacks a rule for this host; please report that. Meanwhile --sandbox=off runs guests that you trust"
	}
	return results
}

func result(check string, status doctor.Status, detail, cure string) doctor.Result {
	return doctor.Result{Check: check, Status: status, Detail: detail, Cure: cure}
}

func isFailure(r doctor.Result) bool { return r.Status == doctor.Fail }

// trial starts a device, with this process in the place of QEMU and the guest.
func trial(ctx context.Context, cfg doctor.Config, flags ...string) []doctor.Result {
	timeout := trialTimeout
	if cfg.Scenes {
		timeout = scenesTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var log strings.Builder
	cmd := exec.Command(cfg.Nereid[0], slices.Concat(cfg.Nereid[1:], flags, []string{"--metrics=off", "--log-target=stderr", "--log-format=json"})...)
	cmd.Stderr = &log
	m, err := frontend.Launch(ctx, cmd, frontend.Options{})
	if err != nil {
		results := logged(log.String())
		if !slices.ContainsFunc(results, isFailure) {
			results = append(results, result("device", doctor.Fail, err.Error(), logCure))
		}
		return results
	}
	results := exercise(ctx, cfg, m)
	if err := m.Close(); err != nil {
		results = append(results, result("device", doctor.Fail, err.Error(), logCure))
	}
	results = append(logged(log.String()), results...)
	// What renderers print explains a failure, and is noise otherwise.
	if i := slices.IndexFunc(results, isFailure); i >= 0 {
		results[i].Detail += account(log.String())
	}
	return results
}

type logEntry struct {
	Level, Msg, Plugin, Error, Text string
}

func entries(log string) (list []logEntry, lines []string) {
	for line := range strings.Lines(log) {
		var e logEntry
		if json.Unmarshal([]byte(line), &e) == nil {
			list, lines = append(list, e), append(lines, strings.TrimSpace(line))
		}
	}
	return list, lines
}

// logged turns the device's own diagnoses, which end in their cure, into results.
func logged(log string) []doctor.Result {
	var results []doctor.Result
	list, _ := entries(log)
	for _, e := range list {
		r := doctor.Result{Check: "device", Status: doctor.Fail}
		switch {
		case e.Msg == server.MessageNoCache:
			r = result("cache", doctor.Warn, e.Error, "run 'sudo systemd-tmpfiles --create' to make /var/cache/nereid, or set shader-cache")
		case e.Level == "ERROR" && e.Error != "":
			if e.Plugin != "" {
				r.Check = strings.TrimPrefix(e.Plugin, "nereid-")
			}
			r.Detail, r.Cure = strings.ReplaceAll(e.Error, `\n`, "\n"), logCure
			if cause, cure, found := strings.Cut(r.Detail, "; "); found {
				r.Detail, r.Cure = cause, cure
			}
		default:
			continue
		}
		results = append(results, r)
	}
	return results
}

// account returns the end of the log, less what the results say already.
func account(log string) string {
	const most = 30
	list, lines := entries(log)
	var out []string
	for i, e := range list {
		if e.Text != "" {
			out = append(out, "\nrenderer: "+e.Text)
		} else if e.Level != "INFO" && e.Error == "" && e.Msg != server.MessageSoftware && e.Msg != server.MessageGap {
			out = append(out, "\nlog: "+lines[i])
		}
	}
	return strings.Join(out[max(len(out)-most, 0):], "")
}

func exercise(ctx context.Context, cfg doctor.Config, m *frontend.Machine) []doctor.Result {
	info, capsets, err := doctor.Describe(ctx, m.QMP)
	if err != nil {
		return []doctor.Result{result("device", doctor.Fail, err.Error(), logCure)}
	}
	var results []doctor.Result
	for _, p := range info.Plugins {
		r := result(strings.TrimPrefix(p.Name, "nereid-"), doctor.OK, p.Description, "")
		if p.Software {
			r.Status, r.Detail, r.Cure = doctor.Warn, r.Detail+"\nThis renders in software.", vulkanCure
		}
		results = append(results, r)
	}
	serves := func(id capset.ID) bool {
		return slices.ContainsFunc(capsets, func(s qapi.Capset) bool { return capset.ID(s.ID) == id })
	}
	if cfg.Venus && !serves(capset.Venus) {
		results = append(results, result("venus", doctor.Fail, "Vulkan was asked for, but is not served", "install virglrenderer with Venus and its render server, and a Vulkan driver"))
	}
	if serves(capset.Venus) {
		results = append(results, checkVenusMemory())
	}
	if !serves(capset.Neptune) {
		return results
	}
	// Ending the device marks the guest's rings fatal, which ends any wait below.
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(m.PID, syscall.SIGTERM) })()
	if err := renderFrame(ctx, m); err != nil {
		return append(results, result("frame", doctor.Fail, err.Error(), logCure))
	}
	results = append(results, result("frame", doctor.OK, fmt.Sprintf("a Direct3D 11 frame of %dx%d reached the screen with the right pixels", scene.DemoWidth, scene.DemoHeight), ""))
	if cfg.Scenes {
		results = append(results, runScenes(m)...)
	}
	return results
}

// checkVenusMemory can only rule the matter out: the proof is a guest's mapping.
func checkVenusMemory() doctor.Result {
	const need = "Vulkan programs can map memory only if the host's driver exports it as a dma-buf"
	nodes, _ := filepath.Glob(doctor.RenderNodes)
	if len(nodes) == 0 && unix.Access(dmabuf.Path, unix.R_OK|unix.W_OK) != nil {
		return result("venus", doctor.Warn, need+", and this host has neither a render node nor access to "+dmabuf.Path,
			"use a GPU with Mesa's AMD or Intel driver; for lavapipe, load the udmabuf module and let this user open "+dmabuf.Path)
	}
	return result("venus", doctor.OK, "it is served; "+need, "")
}

func renderFrame(ctx context.Context, m *frontend.Machine) error {
	err := scene.WithDevice(m.Driver, client.Options{}, func(device *client.Device) error {
		return scene.ShowDemo(device, slices.Values(scene.DemoTimes[:1]), func(demo *scene.Demo, seconds float64) error {
			ctx, cancel := context.WithTimeout(ctx, frameTimeout)
			defer cancel()
			_, err := m.Screen.WaitFrame(ctx, 0, func(frame *image.RGBA) error { return demo.World.Check(frame, seconds, pixelStep) })
			return err
		})
	})
	if err != nil && ctx.Err() != nil {
		return errors.New("no frame came in time")
	}
	return err
}

// runScenes gives each scene a program of its own, so that one which loses its device fails alone.
func runScenes(m *frontend.Machine) (results []doctor.Result) {
	const compositorFrames = 100
	add := func(name string, err error) {
		if err != nil {
			results = append(results, result("scene", doctor.Fail, name+": "+err.Error(), "please report this output; see docs/troubleshooting.md"))
		} else {
			results = append(results, result("scene", doctor.OK, name, ""))
		}
	}
	for _, name := range scene.Names() {
		add(name, scene.WithDevice(m.Driver, client.Options{}, func(device *client.Device) error { return scene.Run(device, name) }))
	}
	add("compositor", scene.RunCompositor(m.Driver, client.Options{}, compositorFrames, nil, func(uint32) error { return nil }))
	return results
}
