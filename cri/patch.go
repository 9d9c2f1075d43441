package cri

import "github.com/BurntSushi/toml"

// table is a TOML table, whose keys only the runtime knows.
type table = map[string]any

// patched merges patch's tables into config's. Any other value in patch replaces that in config.
func patched(config []byte, patch string) ([]byte, error) {
	if patch == "" {
		return config, nil
	}
	var ours, theirs table
	if err := toml.Unmarshal(config, &ours); err != nil {
		return nil, err
	}
	if _, err := toml.Decode(patch, &theirs); err != nil {
		return nil, err
	}
	merge(ours, theirs)
	return toml.Marshal(ours)
}

func merge(into, from table) {
	for key, value := range from {
		ours, isTable := into[key].(table)
		if theirs, alsoTable := value.(table); isTable && alsoTable {
			merge(ours, theirs)
		} else {
			into[key] = value
		}
	}
}
