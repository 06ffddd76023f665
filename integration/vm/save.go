package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

// Migrate starts to save the VM to a file. AwaitMigration gives the outcome.
func (v *VM) Migrate(tb testing.TB, path string) {
	tb.Helper()
	v.QMP(tb, "migrate", fmt.Sprintf(`{"uri":%q}`, "file:"+path))
}

// AwaitMigration waits until QEMU has saved or loaded the VM, or has given up.
func (v *VM) AwaitMigration(tb testing.TB) (failure error) {
	tb.Helper()
	Eventually(tb, func() error {
		var info struct {
			Status string
			Reason string `json:"error-desc"`
		}
		if err := json.Unmarshal(v.QMP(tb, "query-migrate", ""), &info); err != nil {
			return err
		}
		switch info.Status {
		case "completed":
		case "failed", "cancelled":
			failure = fmt.Errorf("%s: %s", info.Status, info.Reason)
		default:
			return errors.New("the migration is " + info.Status)
		}
		return nil
	})
	return failure
}

// Save writes the VM to a file, and leaves it stopped.
func (v *VM) Save(tb testing.TB, path string) {
	tb.Helper()
	v.QMP(tb, "migrate-set-parameters", `{"max-bandwidth":10000000000}`)
	v.Migrate(tb, path)
	if err := v.AwaitMigration(tb); err != nil {
		tb.Fatal(err)
	}
}

// Restore ends QEMU and the back end, and continues in new ones from the file that Save has just
// written. The guest's processes are still followed. The VM is stopped until "cont".
func (v *VM) Restore(tb testing.TB, path string) {
	tb.Helper()
	v.ExpectMove()
	v.quit(tb)
	v.Follow(v.launch(tb, "-S", "-incoming", "file:"+path))
	if err := v.AwaitMigration(tb); err != nil {
		tb.Fatal(err)
	}
}

// FailToRestore is Restore for a file that QEMU must refuse. It returns what QEMU and the back end print.
func (v *VM) FailToRestore(tb testing.TB, path string, nereidArgs ...string) string {
	tb.Helper()
	v.quit(tb)
	v.config.NereidArgs = nereidArgs
	v.launch(tb, "-incoming", "defer")
	v.QMP(tb, "migrate-incoming", fmt.Sprintf(`{"uri":%q,"exit-on-error":false}`, "file:"+path))
	if v.AwaitMigration(tb) == nil {
		tb.Fatal("the VM was restored")
	}
	return v.QEMU.Output() + v.Nereid.Output()
}

func (v *VM) quit(tb testing.TB) {
	tb.Helper()
	v.QEMU.stop(tb)
	if v.Nereid != nil {
		v.Nereid.Wait(tb)
	}
}
