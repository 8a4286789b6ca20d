package sim

import "strings"

// Variables reads an environment that is written as NAME=VALUE words.
func Variables(text string) map[string]string {
	variables := map[string]string{}
	for variable := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return variables
}
