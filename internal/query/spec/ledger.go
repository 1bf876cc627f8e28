package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const ledgerSuffix = ".ledger"

// HasLedger says whether the data set's ledger has been created.
func (d *Dataset) HasLedger() bool {
	_, err := os.Lstat(d.Ledger)
	return !errors.Is(err, fs.ErrNotExist)
}

// CheckLedger fails if the data set has no ledger and seems to have been renamed or
// moved away from one, since a new ledger would spend the budget a second time.
// It looks beside the data set file and the tables' files, for a ledger that has this
// data set's name or that no data set there uses. A path set under ledger is trusted.
func (d *Dataset) CheckLedger() error {
	if d.ledgerIsSet || d.HasLedger() {
		return nil
	}
	folders := []string{filepath.Dir(d.Ledger)}
	for _, t := range d.Tables {
		folders = append(folders, filepath.Dir(t.File))
	}
	slices.Sort(folders)
	folders = slices.Compact(folders)
	used := ledgersUsedIn(folders)
	for _, found := range filesIn(folders, ledgerSuffix) {
		isFound := func(path string) bool { return sameFile(path, found) }
		if isFound(d.Ledger) { // Another process has just created it.
			return nil
		}
		if name := filepath.Base(d.Ledger); filepath.Base(found) == name || !slices.ContainsFunc(used, isFound) {
			return d.At("name").Errorf("%s has no ledger, and %s may hold what it spent under another name or folder. "+
				"If so, add the line ledger: %q. If that ledger is for other data, add the line ledger: %s to start a new budget",
				d.Name, found, found, name)
		}
	}
	return nil
}

// ledgersUsedIn lists the ledgers of the data set files in some folders.
func ledgersUsedIn(folders []string) (ledgers []string) {
	for _, path := range filesIn(folders, ".yaml", ".yml") {
		if other, err := LoadDataset(path); err == nil { // The other files are mostly queries.
			ledgers = append(ledgers, other.Ledger)
		}
	}
	return ledgers
}

// filesIn lists the visible files that have one of the extensions.
func filesIn(folders []string, extensions ...string) (paths []string) {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // A table's folder may be missing, or be a pattern.
		for _, entry := range entries {
			name := entry.Name()
			if !entry.IsDir() && !strings.HasPrefix(name, ".") && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	return paths
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a) // A missing file is the same as no other.
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}
