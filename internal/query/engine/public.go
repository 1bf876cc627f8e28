package engine

import "slices"

// AssumedPublic lists the tables that the views in use read, and that have neither a device
// column nor public: true. A view takes such a table as public unless it joins it on a device's id.
func (e *Engine) AssumedPublic() (tables []string) {
	for _, r := range e.defined {
		for _, input := range r.inputs {
			if settings, isTable := e.dataset.Tables[input]; !isTable || settings.Public {
				continue
			}
			if device, err := e.tableDevice(input); device == "" && err == nil {
				tables = append(tables, input)
			}
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}
