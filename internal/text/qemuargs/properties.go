package qemuargs

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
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
	if members, ok := jsonMembers(text); ok {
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

// Set returns an option's value with one property changed or added, and all the
// others as they were. In the JSON form, "on" and "off" become booleans, and
// digits become a number.
func Set(text, implied, key, value string) string {
	if members, ok := jsonMembers(text); ok {
		switch _, err := strconv.ParseUint(value, 10, 32); {
		case value == "on", value == "off":
			members[key] = strconv.AppendBool(nil, value == "on")
		case err == nil && json.Valid([]byte(value)):
			members[key] = json.RawMessage(value)
		default:
			members[key], _ = json.Marshal(value) // Every string can be encoded.
		}
		return jsonText(members)
	}
	rest := Filter(text, implied, func(k string) bool { return k != key })
	if key == implied {
		return join(Escape(value), rest)
	}
	return join(rest, key+"="+Escape(value))
}

// Filter returns an option's value with only the properties for which keep is true.
func Filter(text, implied string, keep func(key string) bool) string {
	if members, ok := jsonMembers(text); ok {
		maps.DeleteFunc(members, func(key string, _ json.RawMessage) bool { return !keep(key) })
		return jsonText(members)
	}
	var kept []string
	for i, part := range Split(text) {
		key, _, found := strings.Cut(part, "=")
		if i == 0 && !found {
			key = implied
		}
		if part != "" && keep(key) {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, ",")
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "," + second
}

func jsonMembers(text string) (members map[string]json.RawMessage, ok bool) {
	ok = IsJSON(text) && json.Unmarshal([]byte(text), &members) == nil
	return members, ok
}

func jsonText(members map[string]json.RawMessage) string {
	text, _ := json.Marshal(members) // Each member is valid JSON already.
	return string(text)
}

// Escape makes text safe as the value of a property.
func Escape(value string) string { return strings.ReplaceAll(value, ",", ",,") }
