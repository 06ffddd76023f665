package launcher_test

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nereid-gpu/nereid/renderer"
)

const floodLines = 5000

// testPlugin is the main function of this test program when it is a plugin.
func testPlugin(behaviour string, args []string) {
	conn, err := renderer.Inherited()
	if err != nil {
		panic(err)
	}
	_, _ = conn.Accept(func(renderer.Role) (renderer.Hello, error) {
		switch behaviour {
		case "refuse":
			return renderer.Hello{}, errors.New("no library; install the library")
		case "crash":
			fmt.Println("my last words")
			os.Exit(3)
		case "flood":
			for range floodLines {
				fmt.Println("noise")
			}
		case "reach":
			return renderer.Hello{Description: tryToReach(args)}, nil
		}
		return renderer.Hello{}, nil
	})
	if behaviour == "deaf" {
		time.Sleep(time.Minute)
	}
}
