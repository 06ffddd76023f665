// Painter is the least that the device takes for an OpenGL program. For each line of standard input
// it has its context do nothing, waits for that, and prints "drawn".
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
)

func main() {
	if err := paint(); err != nil {
		log.Fatal(err)
	}
}

func paint() error {
	card, err := drm.Open(uint32(capset.Virgl2))
	if err != nil {
		return err
	}
	gl, err := card.NewContext(uint32(capset.Virgl2), 1, "painter")
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		nothing := make([]byte, 4) // VIRGL_CCMD_NOP
		fence, err := gl.SubmitFenced(0, nothing)
		if err == nil {
			err = fence.Wait(context.Background())
		}
		if err != nil {
			return err
		}
		fmt.Println("drawn")
	}
	return nil
}
