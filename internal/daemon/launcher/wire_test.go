package launcher

import (
	"path/filepath"
	"reflect"
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// FuzzRequest requires that a packet is refused or means one thing, and that no program's name
// leads out of the shader cache.
func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"Op":1,"Plugin":0,"Program":"../../a\u0000","Debug":true}`))
	f.Add([]byte(`{"Op":3,"Path":"/a/b","PID":-1}`))
	f.Add([]byte(`{"Op":1e99,"Program":null}[`))
	near, farFile, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		f.Fatal(err)
	}
	far, err := unixfd.Conn(farFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _, _ = near.Close(), far.Close() })
	f.Fuzz(func(t *testing.T, packet []byte) {
		if err := unixfd.Write(near, append([]byte(" "), packet[:min(len(packet), 2*maxPacket)]...)); err != nil {
			t.Fatal(err)
		}
		first, _, err := receive[request](far)
		if err != nil || send(near, first) != nil {
			return
		}
		if second, _, err := receive[request](far); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
		if name := cacheName("plugin", first.Program); filepath.Base(name) != name || !filepath.IsLocal(name) || len(name) > 100 {
			t.Errorf("the cache's folder is %q", name)
		}
	})
}
