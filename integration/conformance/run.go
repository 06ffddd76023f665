package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// logPath is where one run's output goes: out/conformance/WAY/CASE.log.
func (o *options) logPath(way, name string) string {
	return filepath.Join(o.out, o.name, way, strings.ReplaceAll(name, "/", "-")+".log")
}

func createLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_TRUNC|os.O_WRONLY|os.O_APPEND, 0o644)
}

func readLog(path string) (result, error) {
	text, err := os.ReadFile(path)
	return parseLog(string(text)), err
}

// runCase runs the suite's program, and ends its log with how that went.
func (o *options) runCase(program, name string, log *os.File, env ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, name)
	cmd.Env = append(append(os.Environ(), "SDL_VIDEO_DRIVER=offscreen"), env...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	ending := cmd.ProcessState.String()
	if ctx.Err() != nil {
		ending = timedOut
	}
	_, err := fmt.Fprintf(log, "%s%s\n", endPrefix, ending)
	return err
}

func (o *options) runDirect(name string) (result, error) {
	path := o.logPath("direct", name)
	if r, err := readLog(path); o.reuse && err == nil && r.outcome != "" {
		return r, nil
	}
	log, err := createLog(path)
	if err != nil {
		return result{}, err
	}
	err = o.runCase(cmp.Or(o.direct, o.suite), name, log, "VKD3D_DEBUG=none", "VKD3D_SHADER_DEBUG=none", "VKD3D_SHADER_CACHE_PATH=0",
		"DXVK_WSI_DRIVER=SDL3", "DXVK_LOG_LEVEL=none", "DXVK_LOG_PATH=none", "DXVK_SHADER_CACHE=0")
	if err := errors.Join(err, log.Close()); err != nil {
		return result{}, err
	}
	return readLog(path)
}

// runThroughNereid gives a case a device of its own, which must survive it.
func (o *options) runThroughNereid(name string) (result, error) {
	path := o.logPath("nereid", name)
	log, err := createLog(path)
	if err != nil {
		return result{}, err
	}
	defer func() { _ = log.Close() }() // every write has been checked
	d, err := startDevice(exec.Command(o.nereid), o.wireVersion, log, o.timeout)
	if err != nil {
		return result{}, fmt.Errorf("%w; see %s", err, path)
	}
	err = o.runCase(o.suite, name, log, "LD_LIBRARY_PATH="+o.library, "NEREID_SOCKET="+d.socket, "NEREID_OFF_SCREEN=1",
		fmt.Sprint("MOVER_SEED=", o.seed+uint64(crc32.ChecksumIEEE([]byte(name)))))
	died := d.stop() != nil
	if err != nil {
		return result{}, err
	}
	r, err := readLog(path)
	r.deviceDied = died
	return r, err
}
