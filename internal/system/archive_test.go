package system

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func sampleArchive(t testing.TB, format int, extraEntry string) []byte {
	var file bytes.Buffer
	archive, err := newArchiveWriter(&file, backupHeader{Format: format})
	testbed.Check(t, err)
	testbed.Check(t, archive.addMessage(bus.ResultsStream, bus.Message{Subject: "results.final.m.1-2", Sequence: 7, Data: []byte("tally")}))
	testbed.Check(t, archive.add(manifestEntry, []byte("signed")))
	testbed.Check(t, archive.add(extraEntry, []byte("secret")))
	testbed.Check(t, archive.close())
	return file.Bytes()
}

func readSample(file []byte) (index archiveIndex, messages []string, err error) {
	index, err = readArchive(bytes.NewReader(file), func(_, subject string, data []byte) error {
		messages = append(messages, subject+" "+string(data))
		return nil
	})
	return index, messages, err
}

func TestADamagedOrCutArchiveIsRefused(t *testing.T) {
	file := sampleArchive(t, backupFormat, "project/collector/signer.key")
	want, wantMessages, err := readSample(file)
	if err != nil || string(want.files[CollectorSigner]) != "secret" || !slices.Equal(wantMessages, []string{"results.final.m.1-2 tally"}) {
		t.Fatalf("read %v and %v (%v)", want, wantMessages, err)
	}
	for i := range file {
		if _, _, err := readSample(file[:i]); err == nil {
			t.Fatalf("a file cut to %d bytes was read", i)
		}
		flipped := slices.Clone(file)
		flipped[i] ^= 0x10
		// A few bytes, such as gzip's own date, carry no content.
		if got, messages, err := readSample(flipped); err == nil && (!reflect.DeepEqual(got, want) || !slices.Equal(messages, wantMessages)) {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

func TestAnArchiveOfANewerFormatOrWithForeignEntriesIsRefused(t *testing.T) {
	if _, _, err := readSample(sampleArchive(t, backupFormat+1, "anything")); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
	for _, name := range []string{"project/../outside", "project/collector/../../outside", "project//collector/a", "project/.bashrc", "core/STATUS/status.a/1", "core/RESULTS/control.manifest/1"} {
		if _, _, err := readSample(sampleArchive(t, backupFormat, name)); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(sampleArchive(f, backupFormat, "project/hushgram.yaml"))
	f.Fuzz(func(t *testing.T, file []byte) {
		index, _, _ := readSample(file)
		for name := range index.files {
			if slices.Contains(strings.Split(string(name), "/"), "..") {
				t.Errorf("%s leaves the project's folder", name)
			}
		}
	})
}
