package qemuargs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Section is one group of a -readconfig file, such as [device "gpu"].
type Section struct {
	Group string
	// Properties hold the name in the group's heading as "id".
	Properties Properties
}

// QEMU reads both kinds of line with sscanf, and so ignores what follows them.
var (
	headingLine  = regexp.MustCompile(`^\[([^\s\]]+)(?:\s+"([^"]+)")?`)
	propertyLine = regexp.MustCompile(`^\s*(\S+)\s+=\s*"([^"]*)`)
)

// ParseConfig reads the text of a -readconfig file.
func ParseConfig(text string) ([]Section, error) {
	var sections []Section
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSuffix(line, "\n"); strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		if m := headingLine.FindStringSubmatch(line); m != nil {
			section := Section{m[1], Properties{}}
			if m[2] != "" {
				section.Properties["id"] = m[2]
			}
			sections = append(sections, section)
			continue
		}
		m := propertyLine.FindStringSubmatch(line)
		if m == nil || sections == nil {
			return nil, fmt.Errorf(`line %d is neither a [group] nor a key = "value" within one`, number)
		}
		sections[len(sections)-1].Properties[m[1]] = m[2]
	}
	return sections, nil
}

// String returns the section as the lines of a file.
func (s Section) String() string {
	var out strings.Builder
	out.WriteString("[" + s.Group)
	if id := s.Properties["id"]; id != "" {
		out.WriteString(` "` + id + `"`)
	}
	out.WriteString("]\n")
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if key != "id" {
			out.WriteString("  " + key + ` = "` + s.Properties[key] + "\"\n")
		}
	}
	return out.String()
}
