package renderer_test

import (
	"fmt"
	"log"

	"github.com/nereid-gpu/nereid/renderer"
)

// serve is a plugin that has no work to do, so it retires each fence at once. A
// real one gets its connection from renderer.Inherited.
func serve(conn *renderer.Conn) error {
	_, err := conn.Accept(func(renderer.Role) (renderer.Hello, error) {
		return renderer.Hello{Name: "idle", Capsets: []renderer.Capset{{ID: 30}}}, nil
	})
	for err == nil {
		var m renderer.Message
		if m, err = conn.Receive(); err != nil {
			break
		}
		switch m := m.(type) {
		case *renderer.Fence:
			err = conn.Send((*renderer.Retire)(m))
		case *renderer.Ping:
			err = conn.Send((*renderer.Pong)(m))
		}
		renderer.CloseFiles(m)
	}
	return err
}

// This plays the device's part, to show a plugin's handshake.
func Example() {
	device, plugin, err := renderer.Pair()
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_ = serve(plugin) // returns when the device closes its end
		_ = plugin.Close()
	}()
	if err := device.Send(&renderer.Setup{Version: renderer.Version, Role: renderer.RoleProbe}); err != nil {
		log.Fatal(err)
	}
	hello, err := device.ReceiveHello()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s serves capset %d\n", hello.Name, hello.Capsets[0].ID)
	_ = device.Close()
	// Output: idle serves capset 30
}
