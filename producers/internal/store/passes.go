package store

const (
	passesFile    = "passes"
	maxPassesSize = 1 << 20
)

// Passes returns what [Folder.SavePasses] stored.
func (f Folder) Passes() ([]byte, error) { return f.read(passesFile, maxPassesSize) }

// SavePasses keeps the device's passes. They hold no value, so an opt-out leaves them, and a user who
// opts in again does not use up the account's allowance.
func (f Folder) SavePasses(data []byte) error {
	unlock, err := f.lockState()
	if err != nil {
		return err
	}
	defer unlock()
	return f.replace(passesFile, data)
}
