package launcher

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"
)

// Bounds on one VM's shader cache. A guest can make up programs without end.
const (
	cacheFolders = 128
	cacheBytes   = 16 << 30
	trimInterval = 2 * time.Minute
)

// beingRemoved stands in shaderCache.users for a folder that nobody may claim.
const beingRemoved = -1

// A shaderCache has a folder for each of the guest's programs. A renderer can reach only its own.
type shaderCache struct {
	root string // "" if there is no cache
	used chan struct{}

	mu    sync.Mutex
	users map[string]int // by folder name
}

func newShaderCache(dir string) *shaderCache {
	c := &shaderCache{used: make(chan struct{}, 1), users: map[string]int{}}
	if dir != "" {
		// The user's folder may hold other things, which trim must never see.
		c.root = filepath.Join(dir, "programs")
	}
	return c
}

var unusualCharacters = regexp.MustCompile(`[^A-Za-z0-9_.]+`)

// cacheName returns one path element, which differs for any two programs. A nil program stands
// for the plugin's processes that serve no single one.
func cacheName(plugin string, program *string) string {
	if program == nil {
		return plugin
	}
	readable := unusualCharacters.ReplaceAllString(*program, "-")
	sum := sha256.Sum256([]byte(*program))
	return fmt.Sprintf("%s-%.40s-%x", plugin, readable, sum[:12])
}

// claim returns the path of a folder, which stays until release is called. It returns "" if there
// can be none, since a renderer works without.
func (c *shaderCache) claim(name string) (dir string, release func()) {
	if c.root == "" || !c.addUser(name, 1) {
		return "", func() {}
	}
	dir = filepath.Join(c.root, name)
	touch := func() { _ = os.Chtimes(dir, time.Time{}, time.Now()) } // for the order of trim
	if os.MkdirAll(dir, 0o700) != nil {
		dir = ""
	}
	touch()
	return dir, func() {
		touch()
		c.addUser(name, -1)
		select {
		case c.used <- struct{}{}:
		default:
		}
	}
}

func (c *shaderCache) addUser(name string, n int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users[name] == beingRemoved {
		return false
	}
	if c.users[name] += n; c.users[name] == 0 {
		delete(c.users, name)
	}
	return true
}

// keepTrimmed trims the cache after a renderer has ended, and at most once in trimInterval.
func (c *shaderCache) keepTrimmed(ctx context.Context) {
	for {
		select {
		case <-c.used:
			c.trim(cacheFolders, cacheBytes)
			time.Sleep(trimInterval)
		case <-ctx.Done():
			return
		}
	}
}

// trim keeps the folders that were used last, as many as fit, and those in use.
func (c *shaderCache) trim(folders int, bytes int64) {
	entries, _ := os.ReadDir(c.root) // What cannot be read cannot be removed either.
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range found {
		size := treeSize(filepath.Join(c.root, info.Name()))
		if folders > 0 && size <= bytes || !c.remove(info.Name()) {
			folders, bytes = folders-1, bytes-size
		}
	}
}

// remove reports false for a folder that is in use.
func (c *shaderCache) remove(name string) bool {
	c.mu.Lock()
	unused := c.users[name] == 0
	if unused {
		c.users[name] = beingRemoved
	}
	c.mu.Unlock()
	if unused {
		_ = os.RemoveAll(filepath.Join(c.root, name)) // The next trim tries again.
		c.mu.Lock()
		delete(c.users, name)
		c.mu.Unlock()
	}
	return unused
}

func treeSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // A file may go while its renderer runs.
	})
	return size
}

// withCache returns the plugin set to use a folder as its shader cache, or none if dir is "". The
// host's GPU drivers keep caches of their own, which go there too.
func (p Plugin) withCache(dir string) Plugin {
	if dir == "" {
		p.Env = slices.Concat(p.Env, []string{"MESA_SHADER_CACHE_DISABLE=true", "__GL_SHADER_DISK_CACHE=0"})
		return p
	}
	p.Policy.Write = slices.Concat(p.Policy.Write, []string{dir})
	p.Env = slices.Concat(p.Env, []string{"XDG_CACHE_HOME=" + dir, "MESA_SHADER_CACHE_DIR=" + dir, "__GL_SHADER_DISK_CACHE_PATH=" + dir})
	if p.OwnFlags {
		p.Args = slices.Concat(p.Args, []string{"--shader-cache=" + dir})
	}
	return p
}
