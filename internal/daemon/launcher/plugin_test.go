package launcher_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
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
		case "cache":
			folder := os.Getenv("MESA_SHADER_CACHE_DIR")
			found, _ := os.ReadFile(folder + "/shader")
			return renderer.Hello{Name: folder, Description: string(found)}, os.WriteFile(folder+"/shader", []byte("compiled"), 0o600)
		case "reach":
			return renderer.Hello{Description: tryToReach(args)}, nil
		}
		return renderer.Hello{}, nil
	})
	if behaviour == "deaf" || slices.Contains(args, "deaf") {
		time.Sleep(time.Hour)
	}
	for {
		switch m, _ := conn.Receive(); m := m.(type) {
		case *renderer.Ping:
			fmt.Println("ping", m.Seq)
		case *renderer.Submit: // names a file to open
			_, err := os.Open(string(m.Data))
			_ = conn.Send(&renderer.Fault{Reason: fmt.Sprint(err)})
		default:
			return
		}
	}
}
