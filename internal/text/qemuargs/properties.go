package qemuargs

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Properties are the keys and values within one option's value.
type Properties map[string]string

// IsJSON says whether an option's value is in QEMU's JSON form.
func IsJSON(text string) bool { return strings.HasPrefix(text, "{") }

// ParseProperties reads QEMU's "first,key=value" syntax, in which a doubled
// comma stands for itself, or its JSON form. implied is the key of the first value.
func ParseProperties(text, implied string) Properties {
	props := Properties{}
	var members map[string]json.RawMessage
	if IsJSON(text) && json.Unmarshal([]byte(text), &members) == nil {
		for key, raw := range members {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // Numbers and booleans stay as they are spelled.
			props[key] = value
		}
		return props
	}
	for i, part := range Split(text) {
		key, value, found := strings.Cut(strings.ReplaceAll(part, ",,", ","), "=")
		switch {
		case found:
			props[key] = value
		case i == 0:
			props[implied] = key
		case key != "":
			props[key] = "on"
		}
	}
	return props
}

// Split cuts a value at each single comma. Doubled commas stay doubled.
func Split(text string) []string {
	var parts []string
	start := 0
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] != ',':
		case strings.HasPrefix(text[i:], ",,"):
			i++
		default:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

// On reads a boolean property.
func (p Properties) On(key string, otherwise bool) bool {
	value, ok := p[key]
	if !ok {
		return otherwise
	}
	return slices.Contains([]string{"on", "yes", "true", "y"}, value)
}

// Format returns the properties in the "first,key=value" syntax. The value of
// the key implied comes first, and the others follow in the order of their keys.
func (p Properties) Format(implied string) string {
	var parts []string
	if first, ok := p[implied]; ok {
		parts = append(parts, Escape(first))
	}
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if key != implied {
			parts = append(parts, key+"="+Escape(p[key]))
		}
	}
	return strings.Join(parts, ",")
}

// Escape makes text safe as the value of a property.
func Escape(value string) string { return strings.ReplaceAll(value, ",", ",,") }
