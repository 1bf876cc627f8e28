package config

import (
	"crypto/ed25519"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

func TestNewerDefinitionsAreListedApartAndKeepTheirOrder(t *testing.T) {
	compile := func(name, mechanism string) *Version {
		return testbed.Must(Compile(Metric{Name: name, Type: TypeSet, Values: []string{"a", "b"}, Epsilon: 1, Mechanism: mechanism}))
	}
	versions := []*Version{compile("a", "privset"), compile("b", "flags"), compile("c", "privset"), compile("d", "privset"), compile("e", "flags")}
	plain := string(testbed.Must(json.Marshal(NewManifest(newYear, versions, newKey(1)))))
	if older, _, _ := strings.Cut(plain, "newer_versions"); strings.Count(older, `"format":1`) != 2 || strings.Contains(older, "privset") {
		t.Fatalf("the manifest is %s", plain)
	}

	public, private, _ := ed25519.GenerateKey(nil)
	names := func(m *Manifest) (names []string) {
		for _, v := range m.Versions {
			names = append(names, v.Name)
		}
		return names
	}
	signed := testbed.Must(signJSON(private, []byte(plain)))
	read := testbed.Must(OpenManifest(signed, SignerKey(public)))
	if !slices.Equal(names(read), []string{"a", "b", "c", "d", "e"}) || read.Versions[2].Fingerprint != versions[2].Fingerprint || !read.Versions[2].Offered {
		t.Errorf("it came back as %v", names(read))
	}

	signed = testbed.Must(signJSON(private, []byte(strings.Replace(plain, `"format":2`, `"format":3,"novel":1`, 2))))
	if got := names(testbed.Must(OpenManifestOnDevice(signed, SignerKey(public)))); !slices.Equal(got, []string{"b", "d", "e"}) {
		t.Errorf("a device reads %v", got)
	}
	_, err := OpenManifest(signed, SignerKey(public))
	testbed.WantError(t, err, "format 3", "upgrade")

	for _, position := range []string{"-1", "0", "9"} {
		signed = testbed.Must(signJSON(private, []byte(strings.Replace(plain, `"position":2`, `"position":`+position, 1))))
		_, err = OpenManifestOnDevice(signed, SignerKey(public))
		testbed.WantError(t, err, "out of order")
	}
}

func TestAnyNewFieldOrTypeLeavesFormatOne(t *testing.T) {
	for definition, want := range map[string]bool{
		`{"type":"enum","max_flags":1,"dimensions":[{"name":"os","values":[]}]}`: true,
		`{"type":"string","crowd":{"epsilon":1,"public_label":true}}`:            true,
		`{"type":"novel"}`:          false,
		`{"type":"enum","novel":1}`: false,
		`{"type":"enum","dimensions":[{"name":"os","novel":true}]}`: false,
		`{"type":"string","crowd":{"novel":1}}`:                     false,
	} {
		if fitsFormatOne([]byte(definition)) != want {
			t.Errorf("%s fits format 1: %v", definition, !want)
		}
	}
}
