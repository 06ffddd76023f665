package registry

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// node is one object of the registry's JSON. Its values stay undecoded until
// the overlay has been merged, because the overlay may replace any of them.
type node map[string]json.RawMessage

// entry is a merged node: a type, a field, a method or a parameter.
type entry struct {
	Name        string          `json:"name"`
	Primitive   string          `json:"primitive"`
	Source      string          `json:"source"`
	Value       json.Number     `json:"value"`
	Parent      string          `json:"parent"`
	Return      string          `json:"return"`
	Group       uint32          `json:"group"`
	ID          uint32          `json:"id"`
	ForceSync   bool            `json:"force_sync"`
	Type        json.RawMessage `json:"type"`
	Indirection int             `json:"indirection"`
	Optional    bool            `json:"optional"`
	Input       *bool           `json:"input"`
	Output      bool            `json:"output"`
	Handle      string          `json:"handle"`
	Count       json.RawMessage `json:"count"`
	CountOutput string          `json:"count_output"`
	Condition   json.RawMessage `json:"condition"`
	Bitwidth    int             `json:"bitwidth"`
	Version     int             `json:"version"`
	Types       []entry         `json:"types"`
	Fields      []entry         `json:"fields"`
	Methods     []entry         `json:"methods"`
	Params      []entry         `json:"params"`
}

// revision is the commit of github.com/osy/neptune-protocol whose files have these SHA-256 sums.
const revision = "b55e79b5b64de04ad8485b2a7d2932e2f019af7d"

var sums = map[string]string{
	"npt_registry.json":         "53b2d8b1037bfe1d8ede9b1da372defd8fa42feac7e9b2e07b38b9ae0210d7ca",
	"npt_registry_overlay.json": "ab8b4e436e9510956e4c45a20ded9b95a851696910fcae50f751afe8527d5fdb",
	"npt_interface_ids.json":    "61add26eda9dd4c778a4e0922560197d961785212e092a1b17b6118ad7996b46",
}

func readJSON[T any](dir, name string) (T, error) {
	var v T
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err == nil && fmt.Sprintf("%x", sha256.Sum256(data)) != sums[name] {
		err = fmt.Errorf("%s in %s has another SHA-256 sum than expected", name, dir)
	}
	if err != nil {
		return v, fmt.Errorf("%w; set REGISTRY to a clone of github.com/osy/neptune-protocol at commit %s", err, revision)
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return v, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

// readMerged reads the registry and applies its overlay.
func readMerged(dir string) (entry, error) {
	var root entry
	base, err := readJSON[node](dir, "npt_registry.json")
	if err != nil {
		return root, err
	}
	overlay, err := readJSON[node](dir, "npt_registry_overlay.json")
	if err != nil {
		return root, err
	}
	if b, o := string(base["version"]), string(overlay["version"]); b != o {
		return root, fmt.Errorf("the registry has version %s but its overlay %s", b, o)
	}
	if err := base.merge(overlay); err != nil {
		return root, err
	}
	data, err := json.Marshal(base)
	if err != nil {
		return root, err
	}
	return root, json.Unmarshal(data, &root)
}

func (n node) merge(overlay node) error {
	for key, value := range overlay {
		var err error
		switch old := n[key]; {
		case old == nil:
		case key == "types" || key == "fields" || key == "methods" || key == "params":
			value, err = mergeAs(old, value, mergeList)
		case key == "type" && old[0] == '{' && value[0] == '{':
			value, err = mergeAs(old, value, func(a, b node) (node, error) { return a, a.merge(b) })
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		n[key] = value
	}
	return nil
}

func mergeAs[T any](base, overlay json.RawMessage, merge func(a, b T) (T, error)) (json.RawMessage, error) {
	var a, b T
	if err := json.Unmarshal(base, &a); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(overlay, &b); err != nil {
		return nil, err
	}
	merged, err := merge(a, b)
	if err != nil {
		return nil, err
	}
	return json.Marshal(merged)
}

// mergeList applies each overlay element to the element at its index, else to
// the one of its name, and appends it if there is none.
func mergeList(base, overlay []node) ([]node, error) {
	for _, o := range overlay {
		at := slices.IndexFunc(base, func(n node) bool { return string(n["name"]) == string(o["name"]) })
		if index, ok := o["index"]; ok {
			if err := json.Unmarshal(index, &at); err != nil {
				return nil, err
			}
		}
		if at < 0 || at >= len(base) {
			base = append(base, o)
		} else if err := base[at].merge(o); err != nil {
			return nil, err
		}
	}
	return base, nil
}
