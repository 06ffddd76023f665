package main

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The trace clears two frames, and then writes three pixels of each: through a
// map, from another context's texture, and by an update.
func TestReplay(t *testing.T) {
	testenv.Program(t, "nereid-d3d11")
	testenv.Program(t, "nereid-lab")
	whole := filepath.Join(testenv.Root(), "internal/neptune/trace/testdata/version1.trace")
	dir := testenv.TempDir(t)
	frames := filepath.Join(dir, "frames")
	replay := func(args ...string) (string, error) {
		args = append([]string{"replay", "--frames", frames}, args...)
		out, err := testenv.Command(t, testenv.Program(t, "nereid"), args...).CombinedOutput()
		return string(out), err
	}

	data, err := os.ReadFile(whole)
	cut := filepath.Join(dir, "cut")
	if err != nil || os.WriteFile(cut, data[:len(data)-5], 0o600) != nil {
		t.Fatal("cannot make a cut-off trace: ", err)
	}
	if out, err := replay(cut); err == nil || !strings.Contains(out, "cut off") || !strings.Contains(out, "--partial") {
		t.Errorf("a cut-off trace gave %v: %s", err, out)
	}
	if _, err := os.Stat(frames); err == nil {
		t.Error("a cut-off trace made the folder for frames")
	}

	if err := os.WriteFile(dir+"/conf", []byte("gpu = absent"), 0o600); err != nil {
		t.Fatal(err)
	}
	conf := "--config=" + dir + "/conf"
	if out, err := replay(conf, whole); err == nil || !strings.Contains(out, "absent") {
		t.Errorf("the configuration's GPU gave %v: %s", err, out)
	}
	if err := os.WriteFile(dir+"/small", []byte("command-size = 4K"), 0o600); err != nil {
		t.Fatal(err)
	}
	var long bytes.Buffer
	w := trace.NewWriter(&long, 2)
	update := transport.AppendUpdate(nil, 2, 1, transport.Update{}, make([]byte, 8192))
	if err := errors.Join(w.Commands(update, nil), w.Close(), os.WriteFile(dir+"/long", long.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if out, err := replay("--config="+dir+"/small", dir+"/long"); err == nil || !strings.Contains(out, "command-size") {
		t.Errorf("a command over the configuration's limit gave %v: %s", err, out)
	}
	for _, args := range [][]string{{"--partial", cut, conf, "--gpu=llvmpipe"}, {whole}} {
		if out, err := replay(args...); err != nil || !strings.Contains(out, "2 frames and 1 read-backs") {
			t.Fatalf("%v gave %v: %s", args, err, out)
		}
	}
	for name, red := range map[string]uint8{"frame-000001.png": 200, "frame-000002.png": 201, "readback-000001.png": 201} {
		picture := readReplayed(t, filepath.Join(frames, name))
		if info, err := os.Stat(filepath.Join(frames, name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is not for its owner alone: %v, %v", name, info, err)
		}
		for at, want := range map[image.Point]color.RGBA{
			{0, 0}: {0, 70, 0, 255}, {1, 0}: {0, 0, 90, 255}, {3, 0}: {30, 0, 0, 255}, {63, 63}: {red, 100, 50, 255},
		} {
			if got := color.RGBAModel.Convert(picture.At(at.X, at.Y)); got != want {
				t.Errorf("%s has %v at %v, want %v", name, got, at, want)
			}
		}
	}
}

func readReplayed(t *testing.T, path string) image.Image {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(strings.NewReader(string(data)))
	if err != nil {
		t.Fatal(err)
	}
	return picture
}
