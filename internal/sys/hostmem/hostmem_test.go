package hostmem

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestCgroupLimit(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  uint64
	}{
		"no cgroups": {nil, math.MaxUint64},
		"no limit":   {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, math.MaxUint64},
		"an ancestor's limit": {map[string]string{
			"proc/self/cgroup": "0::/a/b:c\n", "sys/fs/cgroup/a/b:c/memory.max": "9000\n", "sys/fs/cgroup/a/memory.max": "5000\n",
			"sys/fs/cgroup/other/memory.max": "1\n",
		}, 5000},
		"throttled": {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.high": "4000\n"}, 4000},
		"container": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "3000\n"}, 3000},
		"version 1": {map[string]string{
			"proc/self/cgroup": "5:cpu:/x\n4:memory:/a\n0::/\n", "sys/fs/cgroup/memory/a/memory.limit_in_bytes": "2000\n",
			"sys/fs/cgroup/x/memory.max": "1\n",
		}, 2000},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: the limit is %d, want %d", name, got, c.want)
		}
	}
}
