// Library is the guest library, with a device that is saved and restored as the program runs.
// MOVER_SEED picks the moments. It writes a line to standard error for each.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/nereid-gpu/nereid/integration/mover"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/native"
)

func init() {
	seed, _ := strconv.ParseUint(os.Getenv("MOVER_SEED"), 10, 64) // 0 is a seed too
	native.Connected = func(conn *frontend.Conn) {
		mover.Start(conn, seed, 10*time.Millisecond, time.Minute, func(err error) {
			if err != nil {
				fmt.Fprintln(os.Stderr, "mover:", err)
				os.Exit(1)
			}
			fmt.Fprintln(os.Stderr, "mover: restored")
		})
	}
}

func main() {}
