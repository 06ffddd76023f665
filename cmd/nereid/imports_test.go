package main

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// The device must outlive whatever a guest sends, so it links no Direct3D code and no C.
func TestDeviceLinksNoDirect3D(t *testing.T) {
	list := exec.Command("go", "list", "-deps", ".")
	list.Env = append(list.Environ(), "CGO_ENABLED=0")
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(out), "/nereid/device\n") {
		t.Fatalf("the list lacks the device itself:\n%s", out)
	}
	for _, name := range regexp.MustCompile(`(?m)^.*/nereid/internal/(neptune|render|guest|lab|gen|testenv)(/.*)?$`).FindAllString(string(out), -1) {
		t.Error("nereid links", name)
	}
}
