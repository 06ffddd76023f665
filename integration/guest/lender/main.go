// Lender is a Direct3D program that lets another program show its texture.
//
//	lender linear|private VIEWER
//
// It starts VIEWER WIDTH HEIGHT STRIDE with the texture as descriptor 3. For each
// number N on standard input it clears the texture to blue N, makes its top left
// quarter red, and passes the line on.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

const side = 256

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: lender linear|private VIEWER")
	}
	card, err := drm.Open(uint32(capset.Neptune))
	if err == nil {
		err = scene.WithDevice(card, client.Options{}, lend)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func lend(device *client.Device) error {
	desc := d3d.D3D11_TEXTURE2D_DESC{
		Width: side, Height: side, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	}
	if os.Args[1] == "linear" {
		desc.MiscFlags = transport.MiscLinearExport
	}
	texture, err := device.NewSharedTexture(desc)
	if err != nil {
		return err
	}
	var view d3d.ID
	if err := device.Client.Check(device.CreateRenderTargetView(texture.ID, nil, &view)); err != nil {
		return err
	}
	timeline, err := device.NewTimeline()
	if err != nil {
		return err
	}
	handle, err := texture.Blob.Share()
	if err != nil {
		return err
	}
	viewer := exec.Command(os.Args[2], strconv.Itoa(side), strconv.Itoa(side), strconv.Itoa(4*side))
	viewer.Stdout, viewer.Stderr, viewer.ExtraFiles = os.Stdout, os.Stderr, []*os.File{handle.File}
	toViewer, err := viewer.StdinPipe()
	if err != nil {
		return err
	}
	if err := viewer.Start(); err != nil {
		return err
	}
	red := client.Data{Bytes: bytes.Repeat([]byte{0, 0, 255, 255}, side*side/4)}
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		blue, _ := strconv.Atoi(lines.Text())
		device.Immediate.ClearRenderTargetView(view, &[4]float32{0, 0, float32(blue) / 255, 1})
		device.Immediate.Update(texture.ID, 0, &d3d.D3D11_BOX{Right: side / 2, Bottom: side / 2, Back: 1}, red)
		if err = timeline.Finish(context.Background()); err == nil {
			_, err = fmt.Fprintln(toViewer, blue)
		}
	}
	return errors.Join(err, toViewer.Close(), viewer.Wait())
}
