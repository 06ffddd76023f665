package capset_test

import (
	"fmt"
	"log"

	"github.com/nereid-gpu/nereid/capset"
)

// A host encodes the Neptune capability set, and a guest reads it back.
func Example() {
	set := capset.NeptuneCaps{WireVersion: 2}.Set()
	caps, err := capset.ParseNeptune(set.Data)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v has %d bytes and wire version %d\n", set.ID, len(set.Data), caps.WireVersion)
	// Output: neptune has 60 bytes and wire version 2
}
