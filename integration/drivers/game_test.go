package drivers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

func TestTheSettingNamesTheGameForTritonAlone(t *testing.T) {
	options := filepath.Join(testenv.TempDir(t), "dxvk.conf")
	if err := os.WriteFile(options, []byte("[C:\\game.exe]\nd3d11.maxFeatureLevel = 11_0\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DXVK_CONFIG_FILE", options)
	testenv.Program(t, "nereid-d3d11")
	m := frontendtest.Start(t, frontend.Options{}, "--game=game.exe")
	for name, applies := range map[string]bool{"neptune-win32": true, "game.exe": true, "other.exe": false} {
		err := scene.WithDevice(m, client.Options{Options: link.Options{Name: name}}, func(d *client.Device) error {
			if level := d.GetFeatureLevel(); (level == d3d.D3D_FEATURE_LEVEL_11_0) != applies {
				t.Errorf("%s has feature level %#x", name, level)
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}
