package blob_test

import (
	"fmt"
	"log"

	"github.com/nereid-gpu/nereid/blob"
)

// A blob gets its memory, and then the place in the window that the guest chose.
func Example() {
	size := blob.PageAlign(100)
	memory, err := blob.New(size)
	if err != nil {
		log.Fatal(err)
	}
	defer memory.Release()

	window := blob.NewWindow(1 << 30)
	fmt.Println("first place is free:", window.Take(0, memory.Size()) == nil)
	fmt.Println("it is free again:", window.Take(0, memory.Size()) == nil)
	// Output:
	// first place is free: true
	// it is free again: false
}
