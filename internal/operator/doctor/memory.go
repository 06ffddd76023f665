package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

const (
	shmemSetting = "sys/kernel/mm/transparent_hugepage/shmem_enabled"
	ksmSetting   = "sys/kernel/mm/ksm/run"
)

// The kernel lists all choices, and puts the current one in brackets.
var noHugePages = regexp.MustCompile(`\[(never|deny)\]`)

func checkMemory(_ context.Context, cfg Config) []Result { return memoryResults(os.DirFS("/"), cfg) }

// memoryResults says what guest RAM loses by being shared. A kernel that lacks either feature loses nothing.
func memoryResults(root fs.FS, cfg Config) []Result {
	const check = "guest RAM"
	var results []Result
	switch setting, err := fs.ReadFile(root, shmemSetting); {
	case cfg.HugePages:
		return []Result{{check, OK, "it is in reserved huge pages", ""}}
	case err != nil:
	case noHugePages.Match(setting):
		results = append(results, Result{check, Warn, "shared memory gets no transparent huge pages on this host, which slows a guest's memory accesses",
			fmt.Sprintf("run 'echo advise | sudo tee /%s'; docs/qemu.md says how to keep that after a reboot", shmemSetting)})
	default:
		results = append(results, Result{check, OK, "shared memory can have transparent huge pages", ""})
	}
	if run, _ := fs.ReadFile(root, ksmSetting); strings.TrimSpace(string(run)) == "1" {
		results = append(results, Result{check, Warn, "KSM is running, but never merges the shared RAM of a VM with Nereid",
			"plan for each such VM to use all of its RAM on the host"})
	}
	return results
}
